slug: choose_dish
private: true
do:
  - repeat:
      on: '{{config.menu}}'
      do:
        - set: {name: 'dishes[]', value: '{{item.dish}}'}
output:
  content:
    - type: text
      text: The user is choosing a dish.
  __surface:
    surface_id: choice
    catalog_id: prisme://blocks/v1
    wait_for_action: true
    send_data_model: true
    on_action: confirm_dish
    components:
      - {id: card, component: Card, title: What would you like?, children: [dish, buttons]}
      - {id: dish, component: Select, label: Dish, options: '{{dishes}}', required: true, value: {path: /dish}}
      - {id: buttons, component: Row, children: [choose]}
      - {id: choose, component: Button, label: Choose, variant: primary, action: choose}
    data_model:
      dish: '{{arguments.dish}}'
