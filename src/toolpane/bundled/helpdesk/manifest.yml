modules:
  rovo:mcp:
    - key: helpdesk
      name: Helpdesk
      description: Look at the IT helpdesk's tickets, and close them.
      tools:
        - list-tickets
        - show-ticket
        - close-ticket
  action:
    - key: list-tickets
      name: List tickets
      function: listTickets
      actionVerb: GET
      description: Show the helpdesk's tickets as a table.
      inputs:
        priority:
          title: Priority
          type: string
          enum: [Urgent, Normal, Low]
          description: Only tickets of this priority
        includeClosed:
          title: Include closed tickets
          type: boolean
    - key: show-ticket
      name: Show a ticket
      function: showTicket
      actionVerb: GET
      description: Show one ticket, with its status and details.
      inputs:
        number:
          title: Ticket number
          type: integer
          required: true
          examples: [101]
    - key: close-ticket
      name: Close a ticket
      function: closeTicket
      actionVerb: UPDATE
      # The server holds the call, and runs it only once the caller has approved these very arguments.
      approval: caller
      description: Close a ticket. The user approves it first.
      inputs:
        number:
          title: Ticket number
          type: integer
          required: true
          examples: [103]
        resolution:
          title: Resolution
          type: string
          required: true
          description: What solved it
          examples: [Replaced the cable]
  function:
    - key: listTickets
      handler: index.list_tickets
    - key: showTicket
      handler: index.show_ticket
    - key: closeTicket
      handler: index.close_ticket
