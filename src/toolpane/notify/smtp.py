"""Hands a message in plain text to the operator's mail server."""

from email.errors import MessageError
from email.headerregistry import Address
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate, parseaddr
from urllib.parse import unquote, urlsplit

from msgspec import Struct

from toolpane.settings import Settings

TIMEOUT_SECONDS = 30


class Letter(Struct, frozen=True):
    # The same on each try, so that a mailbox can drop a repeat.
    id: str
    to: str
    subject: str
    lines: list[str]


class NotSent(Exception):
    def __init__(self, cause: str, *, is_final: bool) -> None:
        super().__init__(cause)
        self.is_final = is_final


async def send(settings: Settings, letter: Letter) -> None:
    import aiosmtplib

    url = urlsplit(settings.smtp_url)
    try:
        recipient = _address(letter.to)
        message = _message(letter, settings.mail_from, recipient)
    except (ValueError, MessageError):
        raise NotSent("Mail cannot be sent to this address.", is_final=True) from None
    is_tls, is_loopback = url.scheme == "smtps", url.hostname in ("localhost", "127.0.0.1", "::1")
    try:
        await aiosmtplib.send(
            message,
            recipients=[recipient.addr_spec],
            hostname=url.hostname,
            port=url.port or (465 if is_tls else 587 if url.username else 25),
            username=url.username and unquote(url.username),
            password=url.password and unquote(url.password),
            use_tls=is_tls,
            # None takes STARTTLS if it is offered. A password never crosses a network without it.
            start_tls=False if is_tls or is_loopback else True if url.username else None,
            timeout=TIMEOUT_SECONDS,
        )
    except aiosmtplib.SMTPRecipientsRefused as error:
        [refusal] = error.recipients
        raise NotSent(f"{refusal.code} {refusal.message}", is_final=refusal.code >= 500) from None
    except (aiosmtplib.SMTPException, OSError, ValueError) as error:
        # The operator may yet mend a wrong password or sender.
        raise NotSent(str(error) or type(error).__name__, is_final=False) from None


def _address(email: str) -> Address:
    """Quote an address, of which a mail program might otherwise read a part as a comment or a name."""
    name, _, domain = email.rpartition("@")
    address = Address(username=name, domain=domain.encode("idna").decode())
    if "=?" in email or Address(addr_spec=f"name@{address.domain}").domain != address.domain:
        raise ValueError(email)
    return address


def _message(letter: Letter, sender: str, recipient: Address) -> EmailMessage:
    message = EmailMessage(SMTP)
    message["From"], message["To"], message["Date"] = sender, recipient, formatdate(usegmt=True)
    # `=?` would start an encoded word (RFC 2047), which can stand for any text.
    message["Subject"] = _one_line(letter.subject).replace("=?", "= ?")
    message["Message-ID"] = f"<{letter.id}@{parseaddr(sender)[1].rpartition('@')[2]}>"
    message["Auto-Submitted"] = "auto-generated"
    message.set_content("\n".join(map(_one_line, letter.lines)), cte="quoted-printable")
    return message


def _one_line(text: str) -> str:
    return "".join(each if each.isprintable() else " " for each in text)
