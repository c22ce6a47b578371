# A real app would ask its deploy system. This one reads the clock.
slug: rehearsal_status
when:
  endpoint: rehearsals/:started
do:
  - set: {name: seconds, value: '{% (date({{run.date}}).ts - {{pathParams.started}}) / 1000 %}'}
  - set: {name: percent, value: '{% min(100, floor(100 * {{seconds}} / {{config.rehearsalSeconds}})) %}'}
output:
  done: '{% {{percent}} == 100 %}'
  progress: '{{percent}}'
  message: '{{percent}}% of the servers are updated'
