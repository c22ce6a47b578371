slug: show_releases
do: []
output:
  __surface:
    surface_id: releases
    catalog_id: prisme://blocks/v1
    components:
      - id: tabs
        component: Tabs
        tabs:
          - {id: trend, label: Deploys, children: [chart]}
          - {id: now, label: Services, children: [table]}
      - id: chart
        component: Chart
        type: line
        data: '{{config.weeks}}'
        x: week
        series:
          - {key: deploys, label: Deploys}
          - {key: rollbacks, label: Rollbacks}
      - id: table
        component: DataTable
        data: '{{config.services}}'
        columns:
          - {key: service, header: Service}
          - {key: version, header: Version}
          - {key: state, header: State}
          - {key: errors, header: Errors (%)}
