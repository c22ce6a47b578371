slug: releases
name: Releases
description: See how the services' releases are going, and rehearse a deploy.
config:
  value:
    rehearsalSeconds: 6
    services:
      - {service: Checkout, version: 4.12.0, state: Live, errors: 0.2}
      - {service: Search, version: 2.3.1, state: Rolling out, errors: 0.4}
      - {service: Accounts, version: 7.0.3, state: Live, errors: 0.1}
      - {service: Mailer, version: 1.9.0, state: Rolled back, errors: 2.7}
    weeks:
      - {week: Week 1, deploys: 9, rollbacks: 2}
      - {week: Week 2, deploys: 12, rollbacks: 1}
      - {week: Week 3, deploys: 11, rollbacks: 3}
      - {week: Week 4, deploys: 16, rollbacks: 1}
      - {week: Week 5, deploys: 19, rollbacks: 0}
      - {week: Week 6, deploys: 18, rollbacks: 1}
    mcpTools:
      - name: show_releases
        title: Releases
        description: Show each service's version and error rate, and the deploys of the last six weeks.
      - name: rehearse_deploy
        title: Rehearse a deploy
        description: >-
          Let the user pick a service, then show the progress of a simulated deploy until it ends.
          Nothing is really deployed.
