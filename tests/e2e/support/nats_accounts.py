"""An operator, an account and a user, as NATS's own tools make them. openssl does the signing."""
import base64
import binascii
import json
import os
import subprocess

PKCS8_ED25519 = bytes.fromhex("302e020100300506032b657004220420")
LETTERS = {"operator": 14, "account": 0, "user": 20, "seed": 18}  # places in base 32's alphabet


def encoded(raw):
    checksum = binascii.crc_hqx(raw, 0).to_bytes(2, "little")
    return base64.b32encode(raw + checksum).decode().rstrip("=")


def in_url(raw):
    return base64.urlsafe_b64encode(raw).decode().rstrip("=")


class Identity:
    def __init__(self, folder, kind):
        seed, letter = os.urandom(32), LETTERS[kind]
        self.kind = kind
        self.path = folder / f"{kind}-{seed[:4].hex()}.der"
        self.path.write_bytes(PKCS8_ED25519 + seed)
        public = subprocess.check_output(["openssl", "pkey", "-inform", "DER", "-in", self.path,
                                          "-pubout", "-outform", "DER"])[-32:]
        self.public = encoded(bytes([letter << 3]) + public)
        self.seed = encoded((LETTERS["seed"] << 11 | letter << 6).to_bytes(2, "big") + seed)

    def vouch_for(self, other, **claims):
        parts = [{"typ": "JWT", "alg": "ed25519-nkey"},
                 {"iss": self.public, "sub": other.public, "iat": 1,
                  "nats": {"type": other.kind, "version": 2, **claims}}]
        text = ".".join(in_url(json.dumps(part).encode()) for part in parts)
        self.path.with_suffix(".text").write_text(text)
        return text + "." + in_url(subprocess.check_output([
            "openssl", "pkeyutl", "-sign", "-rawin", "-keyform", "DER", "-inkey", self.path,
            "-in", self.path.with_suffix(".text")]))


def make_accounts(folder):
    """Returns a NATS server's settings, and the credentials file of a user that it admits."""
    operator, system, account, user = (
        Identity(folder, kind) for kind in ("operator", "account", "account", "user"))
    unlimited = dict.fromkeys(["subs", "data", "payload"], -1)
    storing = dict.fromkeys(["conn", "disk_storage", "streams", "consumer"], -1)
    credentials = folder / "user.creds"
    credentials.write_text(
        f"-----BEGIN NATS USER JWT-----\n{account.vouch_for(user, **unlimited)}\n"
        "------END NATS USER JWT------\n\n"
        f"-----BEGIN USER NKEY SEED-----\n{user.seed}\n------END USER NKEY SEED------\n")
    return f'''
        operator: "{operator.vouch_for(operator)}"
        system_account: {system.public}
        resolver: MEMORY
        resolver_preload {{
            {system.public}: "{operator.vouch_for(system)}"
            {account.public}: "{operator.vouch_for(account, limits={**unlimited, **storing})}"
        }}''', credentials
