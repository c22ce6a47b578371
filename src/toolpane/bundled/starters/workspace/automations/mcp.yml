# The MCP entry. Every tool call comes through here, so this is the place for checks that all tools share.
# Toolpane answers `initialize` and `tools/list` itself. Their branches are for running on Prisme.ai.
slug: mcp
when:
  endpoint: true
do:
  - conditions:
      '{{body.method}} == "tools/call"':
        - conditions:
            '{{body.params.name}} == "show_menu"':
              - show_menu: {output: result}
            '{{body.params.name}} == "choose_dish"':
              - choose_dish: {arguments: '{{body.params.arguments}}', output: result}
            default:
              - set: {name: error, value: {code: -32602, message: 'There is no tool {{body.params.name}}.'}}
      '{{body.method}} == "tools/list"':
        - set: {name: result.tools, value: '{{config.mcpTools}}'}
      '{{body.method}} == "initialize"':
        - set:
            name: result
            value:
              protocolVersion: '2025-11-25'
              capabilities: {tools: {}}
              serverInfo: {name: "my-app", version: 0.1.0}
      default:
        - set: {name: error, value: {code: -32601, message: 'There is no method {{body.method}}.'}}
output:
  jsonrpc: '2.0'
  id: '{{body.id}}'
  result: '{{result}}'
  error: '{{error}}'
