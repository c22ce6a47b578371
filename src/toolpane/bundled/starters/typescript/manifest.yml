modules:
  rovo:mcp:
    - key: "my-app"
      name: Lunch
      tools:
        - order-lunch
  action:
    - key: order-lunch
      name: Order lunch
      function: orderLunch
      actionVerb: CREATE
      description: Order lunch. The user checks the order in a form first.
      inputs:
        dish:
          title: Dish
          type: string
          required: false
          description: What the user would like to eat
  function:
    - key: orderLunch
      handler: index.orderLunch
    - key: placeOrder
      handler: index.placeOrder
