slug: show_menu
private: true
do: []
output:
  content:
    - type: text
      text: The menu has {{config.menu.length}} dishes.
  __surface:
    surface_id: menu
    catalog_id: prisme://blocks/v1
    components:
      - id: menu
        component: DataTable
        title: Lunch
        data: '{{config.menu}}'
        columns:
          - {key: dish, header: Dish}
          - {key: price, header: Price}
