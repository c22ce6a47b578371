"""The pages under `/admin`. Each action calls the operation that its command does."""

from toolpane.web.admin import approvals, apps, audit, members, organization, settings

routes = [*organization.routes, *apps.routes, *members.routes, *settings.routes, *approvals.routes, *audit.routes]
