slug: finish_rehearsal
do:
  - conditions:
      '{{action.name}} == "done"':
        - set: {name: outcome, value: {variant: success, message: 'The rehearsal of {{state}} passed.'}}
      default:
        - set: {name: outcome, value: {variant: error, message: 'The rehearsal of {{state}} stopped answering.'}}
output:
  __surface:
    surface_id: deploy-outcome
    catalog_id: prisme://blocks/v1
    components:
      - {id: outcome, component: Alert, variant: '{{outcome.variant}}', message: '{{outcome.message}}'}
