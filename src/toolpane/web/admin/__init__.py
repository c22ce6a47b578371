"""The pages under `/admin`. Each action calls the operation that its command does."""

from toolpane.web.admin import approvals, apps, audit, members, organization, servers, settings, webhooks

_PAGES = (organization, apps, members, settings, webhooks, approvals, audit, servers)

routes = [each for page in _PAGES for each in page.routes]
