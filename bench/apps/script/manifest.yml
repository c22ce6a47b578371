modules:
  rovo:mcp:
    - key: script
      name: Script
      tools: [show_card]
  action:
    - key: show_card
      name: Show a card
      function: showCard
      actionVerb: GET
      description: Show how a release stands.
      inputs:
        title: { title: Title, type: string, required: true }
        status: { title: Status, type: string, required: true }
        progress: { title: Progress, type: number, required: true }
  function:
    - key: showCard
      handler: index.showCard
