slug: rehearse_deploy
do:
  - repeat:
      on: '{{config.services}}'
      do:
        - set: {name: 'names[]', value: '{{item.service}}'}
output:
  __surface:
    surface_id: deploy
    catalog_id: prisme://blocks/v1
    wait_for_action: true
    send_data_model: true
    on_action: start_rehearsal
    components:
      - {id: card, component: Card, title: Rehearse a deploy, children: [service, buttons]}
      - {id: service, component: Select, label: Service, options: '{{names}}', required: true, value: {path: /service}}
      - {id: buttons, component: Row, children: [start]}
      - {id: start, component: Button, label: Start, variant: primary, action: start}
    data_model:
      service: '{{names[0]}}'
