slug: start_rehearsal
do:
  - set: {name: now, value: '{% date({{run.date}}).ts %}'}
output:
  __surface:
    surface_id: deploy-progress
    catalog_id: prisme://blocks/v1
    wait_for_action: true
    on_action: finish_rehearsal
    state: '{{dataModel.service}}'
    components:
      - id: progress
        component: Loader
        style: progress
        message: Starting {{dataModel.service}}
        # The server polls this as the caller, until it says `done`.
        poll: /v2/workspaces/slug:releases/webhooks/rehearsals/{{now}}
        interval: 1
        action: done
