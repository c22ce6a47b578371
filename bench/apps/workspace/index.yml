slug: workspace
config:
  value:
    mcpTools:
      - name: show_card
        description: Show how a release stands.
        inputSchema:
          type: object
          properties:
            title: { type: string }
            status: { type: string }
            progress: { type: number }
          required: [title, status, progress]
