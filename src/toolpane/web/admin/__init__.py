"""The pages under `/admin`. Each action calls the operation that its command does."""

from toolpane.web.admin import approvals, apps, audit, members, organization, servers, settings

routes = [each for page in (organization, apps, members, settings, approvals, audit, servers) for each in page.routes]
