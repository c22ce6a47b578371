slug: show_card
private: true
do:
  - set: { name: title, value: '{{arguments.title}}' }
  - set: { name: status, value: '{{arguments.status}}' }
  - set: { name: progress, value: '{{arguments.progress}}' }
output:
  content:
    - type: text
      text: '{{title}} is {{status}}, at {{progress}}%.'
  __surface:
    surface_id: release
    catalog_id: prisme://blocks/v1
    wait_for_action: false
    components:
      - { id: frame, component: Card, children: [name, state, done] }
      - { id: name, component: Text, variant: heading, content: { path: /release/title } }
      - { id: state, component: Badge, label: { path: /release/status } }
      - { id: done, component: Progress, max: 100, value: { path: /release/progress } }
    data_model:
      release: { title: '{{title}}', status: '{{status}}', progress: '{{progress}}' }
