"""`toolpane site` and `toolpane product`, which manage sites and the systems that they use."""

from typing import Annotated, Literal

from cyclopts import App, Parameter

from toolpane.accounts import passkeys
from toolpane.cli.operator import SiteName, Yes, confirm, on_server, on_site, read_hidden
from toolpane.cli.output import AsJson, print_json, print_rows, say
from toolpane.errors import Refused
from toolpane.notify.webhooks import DEFAULT_ID
from toolpane.sites import configuration, directory, products, webhooks
from toolpane.sites.authority import OPERATOR

site_commands = App(name="site")
product_commands = App(name="product")

ProductName = Annotated[str, Parameter(help="The product's name, such as `jira`.")]


@site_commands.command(name="add")
async def add_site(site: SiteName, /) -> None:
    """Add a site."""
    async with on_server() as core:
        await core.database.write(directory.add_site, OPERATOR, site)
    say(f"Added the site {site}. Give it an admin: toolpane user add EMAIL --site {site} --role admin")


@site_commands.command(name="list")
async def list_sites(*, as_json: AsJson = False) -> None:
    """List the sites."""
    async with on_server() as core:
        found = await core.database.read(directory.list_sites, OPERATOR)
    print_rows(found, as_json, "There is no site yet. Add one: toolpane site add SITE")


@site_commands.command(name="remove")
async def remove_site(site: SiteName, /, *, yes: Yes = False) -> None:
    """Delete a site with its memberships, installations and data. Its audit records stay."""
    async with on_site(site) as (core, found):
        confirm(yes, f"the site `{site}` with all of its apps' data")
        await core.database.write(directory.remove_site, OPERATOR, found.id)
    say(f"Removed the site {site}.")


@site_commands.command(name="image-hosts")
async def image_hosts(site: SiteName, /, *hosts: str, clear: bool = False, as_json: AsJson = False) -> None:
    """Print the hosts whose images load without a click, or replace them.

    Args:
        hosts: The new list, of `example.com` or `*.example.com`.
        clear: Empty the list.
    """
    async with on_site(site) as (core, found):
        if hosts or clear:
            await core.database.write(configuration.set_image_hosts, OPERATOR, found.id, hosts)
        listed = await core.database.read(configuration.image_hosts, found.id)
    if as_json:
        print_json(listed)
    elif listed:
        print(*listed, sep="\n")
    else:
        say(f"The site {site} lists no image hosts.")


@site_commands.command(name="passkeys")
async def require_passkeys(site: SiteName, need: Literal["required", "optional"] | None = None, /) -> None:
    """Print whether every approval in a site needs a passkey, or set that.

    Args:
        need: With `optional`, only rules that have `passkey` need one. `required` ends standing approvals.
    """
    async with on_site(site) as (core, found):
        if need:
            await core.database.write(passkeys.set_required, OPERATOR, found.id, core.relying_party, need == "required")
        is_required = await core.database.read(passkeys.is_required, found.id)
    print("required" if is_required else "optional")


@site_commands.command
async def webhook(
    site: SiteName,
    /,
    url: str | None = None,
    *,
    url_stdin: bool = False,
    remove: bool = False,
    as_json: AsJson = False,
) -> None:
    """Set the default webhook, and print its signing secret, once. With no URL, print its host.

    Args:
        url: Where to post.
        url_stdin: Read the URL from standard input, for one that is itself a credential.
        remove: Stop posting.
    """
    url, secret = read_hidden("URL") if url_stdin else url, None
    if remove and url is not None:
        raise Refused("Give a URL or --remove, not both.")
    async with on_site(site) as (core, found):
        if remove:
            await core.database.write(webhooks.remove_webhook, OPERATOR, core.vault, found.id, DEFAULT_ID)
        elif url is not None:
            secret = await core.database.write(webhooks.set_webhook, OPERATOR, core.vault, found.id, url)
        host = await core.database.read(webhooks.webhook_host, core.vault, found.id)
    if secret:
        say(f"New asks go to {host}. Keep this signing secret: it is not shown again.")
    elif not host:
        say(f"The site {site} has no webhook.")
    if as_json:
        print_json({"host": host, "signing_secret": secret})
    elif host:
        print(secret or host)


@product_commands.command(name="add")
async def add_product(product: ProductName, /, *, site: SiteName) -> None:
    """Add a product to a site."""
    async with on_site(site) as (core, found):
        await core.database.write(directory.add_product, OPERATOR, found.id, product)
    say(f"Added the product {product} to {site}.")


@product_commands.command(name="list")
async def list_products(*, site: SiteName, as_json: AsJson = False) -> None:
    """List a site's products, with the apps and the base URL of each."""
    async with on_site(site) as (core, found):
        listed = await core.database.read(directory.list_products, found.id)
    print_rows(listed, as_json, "")


@product_commands.command
async def connect(product: ProductName, url: str, /, *, site: SiteName, credential_stdin: bool = False) -> None:
    """Set a product's base URL. A new one drops the app's credential and everyone's own.

    Args:
        url: Such as https://example.atlassian.net.
        credential_stdin: Read the app's credential from standard input: `EMAIL:API_TOKEN`, or a bearer token.
    """
    credential = products.authorization_of(read_hidden("Credential")) if credential_stdin else ""
    async with on_site(site) as (core, found):
        await core.database.write(products.connect, OPERATOR, core.vault, found.id, product, url, credential)
    say(f"Connected {product} on {site}. People add their own credentials at {core.public_url}/account")


@product_commands.command
async def disconnect(product: ProductName, /, *, site: SiteName) -> None:
    """Forget a product's base URL, and every credential for it."""
    async with on_site(site) as (core, found):
        await core.database.write(products.disconnect, OPERATOR, found.id, product)
    say(f"Disconnected {product} on {site}.")


@product_commands.command(name="remove")
async def remove_product(product: ProductName, /, *, site: SiteName) -> None:
    """Remove a product that has no apps."""
    async with on_site(site) as (core, found):
        await core.database.write(directory.remove_product, OPERATOR, found.id, product)
    say(f"Removed the product {product} from {site}.")
