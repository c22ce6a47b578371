"""The one check that a person is present, for an approval that needs a passkey, whichever page it comes from."""

from toolpane.accounts import passkeys
from toolpane.accounts.passkeys import RelyingParty
from toolpane.errors import Forbidden
from toolpane.people import User, Visitor
from toolpane.store.asks import Ask
from toolpane.store.audit import append
from toolpane.store.encryption.vault import Vault


class PasskeyNeeded(Forbidden):
    """The page should have the person use their passkey, and then send the same request again with the assertion."""

    def __init__(self, options: object) -> None:
        super().__init__("Approving this needs your passkey.")
        self.details = {"passkey": options}


class PasskeyCheck:
    def __init__(self, vault: Vault, public_url: str) -> None:
        self._vault, self._database, self._public_url = vault, vault.database, public_url

    async def require(self, ask: Ask, user: User, entered: object, assertion: str | None) -> bool:
        """Refuse to let a call run without a passkey that it needs. Returns whether one was used.

        The challenge names the person, the stage, the call's values and all that was `entered`, edits included.
        It also names when each of their passkeys was last used, so that its own use voids it.
        """
        if not await self._is_needed(ask):
            return False
        held, party = await self._database.read(passkeys.held_by, user.id), self._party
        if not held:
            raise Forbidden(self._how_to_add(user))
        last_used = [each.used_at for each in held]
        purpose = [ask.id, user.id, ask.status, ask.stage, ask.revision, ask.runs, ask.call, entered, last_used]
        if assertion is None:
            raise PasskeyNeeded(party.request_options(held, purpose))
        try:
            await self._database.write(passkeys.note_use, *party.asserted(held, purpose, assertion))
        except Forbidden as refusal:
            await self._database.write(append, ask.record(user.email, "page", "answer", "refused", str(refusal)))
            raise
        return True

    async def advice(self, ask: Ask, user: User) -> list[str]:
        """Warn someone who is about to decide, and lacks the passkey for it."""
        lacks = await self._is_needed(ask) and not await self._database.read(passkeys.held_by, user.id)
        return [self._how_to_add(user)] if lacks else []

    @property
    def _party(self) -> RelyingParty:
        return RelyingParty(self._public_url, self._vault.key)

    async def _is_needed(self, ask: Ask) -> bool:
        # An author's machine has no accounts, and so no passkeys.
        if self._vault.local or not ask.is_approval:
            return False
        return ask.needs_passkey or await self._database.read(passkeys.is_required, ask.site_id)

    def _how_to_add(self, user: User) -> str:
        if isinstance(user, Visitor):
            return "Approving this needs a passkey, which only the site's members can have."
        way = self._party.fault or f"Add one at {self._public_url}/account, and come back."
        return f"Approving this needs a passkey, and you have none. {way}"
