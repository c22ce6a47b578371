"""The pages under `/admin`. Each action calls the operation that its command does."""

from toolpane.web.admin import apps, audit, members, organization, servers, settings

routes = [*organization.routes, *apps.routes, *members.routes, *settings.routes, *audit.routes, *servers.routes]
