"""aiosmtpd with STARTTLS and a login. It prints each mail as JSON, as Python's own parser reads it."""
import email, email.policy, json, ssl, sys, threading
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

port, cert, key = sys.argv[1:]


class Printer:
    async def handle_DATA(self, server, session, envelope):
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        read = {"to": envelope.rcpt_tos, "subject": mail["subject"], "text": mail.get_content()}
        print(json.dumps({**read, "headers": mail.keys(), "defects": len(mail.defects)}), flush=True)
        return "250 OK"


def authenticate(server, session, envelope, mechanism, login):
    return AuthResult(success=(login.login, login.password) == (b"box@example.com", b"lovelace"), handled=False)


context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
context.load_cert_chain(cert, key)
guards = dict(tls_context=context, require_starttls=True, auth_required=True, authenticator=authenticate)
Controller(Printer(), hostname="127.0.0.1", port=int(port), server_hostname="localhost", ready_timeout=30, **guards).start()
threading.Event().wait()
