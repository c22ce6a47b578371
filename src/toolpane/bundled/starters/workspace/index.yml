slug: "my-app"
description: Show the lunch menu, and ask what the user would like.
config:
  value:
    menu:
      - {dish: Lentil soup, price: 6.5}
      - {dish: Mushroom risotto, price: 11}
    mcpTools:
      - name: show_menu
        description: Show the lunch menu as a table.
        inputSchema:
          type: object
      - name: choose_dish
        description: Ask the user which dish they would like, and wait for the answer.
        inputSchema:
          type: object
          properties:
            dish:
              type: string
              description: The dish to suggest
