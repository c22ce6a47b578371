slug: mcp
when:
  endpoint: true
do:
  - set:
      name: response
      value: { jsonrpc: '2.0', id: '{{body.id}}' }
  - conditions:
      '{{body.method}} == "ping"':
        - set: { name: response.result, value: {} }
      '{{body.method}} == "tools/list"':
        - set: { name: response.result.tools, value: '{{config.mcpTools}}' }
      '{{body.method}} == "tools/call" && {{body.params.name}} in "show_card,show_other"':
        - runWorkflow:
            workflow: '{{body.params.name}}'
            parameters: { arguments: '{{body.params.arguments}}' }
            output: returned
        - set: { name: response.result, value: '{{returned}}' }
      default:
        - set:
            name: response.error
            value: { code: -32601, message: 'Unknown method' }
output: '{{response}}'
