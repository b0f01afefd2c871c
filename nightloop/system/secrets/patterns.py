"""Recognises secrets: by their form, by the name that they are kept under, and in files of settings."""

import os
import re

# Each pattern starts with literal text, which keeps the search fast and linear.
FORMS = {
    "a private key": (
        r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----(?:[ \r]*$|(?:\\[rn]|[\s\"'+,]){0,40}[\w+/]{20})"
    ),
    "an AWS access key": r"A[KS]IA(?<!\w....)[A-Z0-9]{16}\b",
    "a GitHub token": r"gh[pousr]_[A-Za-z0-9]{36}|github_pat_\w{50}",
    "a GitLab token": r"glpat-[\w-]{20}",
    "a Slack token": r"xox[abprs]-\d{6,}-[A-Za-z0-9-]{10}",
    "an OpenAI or Anthropic key": r"sk-(?<![\w-]...)(?:(?:ant|proj|svcacct)-[\w-]{30}|[A-Za-z0-9]{40})",
    "a Google API key": r"AIza[\w-]{35}",
    "a Stripe key": r"k_live_(?<=[sr]k_live_)[A-Za-z0-9]{20}",
    "an npm token": r"npm_[A-Za-z0-9]{36}\b",
    "a PyPI token": r"pypi-AgE[\w-]{50}",
    "a Hugging Face token": r"hf_[A-Za-z]{34}\b",
}
_ANY_FORM = re.compile("|".join(FORMS.values()), re.MULTILINE)

_SECRET_NAME = re.compile(
    r"secret|passw(?:or)?d|passphrase|credential|token(?!s|iz)|(?:api|access|private|auth)key|webhook"
    r"|(?:^|_)(?:key|keys|auth|dsn|cookie|salt|jwt|bearer|authorization)(?:_|$)|_(?:pass|pwd|pw|pat)$"
)
# AUTH_PROVIDER and TOKEN_URL say something about a secret, and hold none.
_ABOUT_A_SECRET = re.compile(
    r"(?<!webhook)_(?:ur[li]|host|domain|endpoint|provider|type|mode|method|name|file|path|dir|issuer|audience"
    r"|algorithm|backend|store|helper|ttl|expiry|prefix)$|(?:^|_)(?:env|public)_key$"
)
_SWITCH = re.compile(r"|[01]|true|false|yes|no|on|off|none", re.IGNORECASE)
# A login is a name and a password, or else a long name alone, which is how tokens are put in an address.
_LOGIN = re.compile(r"(?<=://)(?:[^\s/:@]{0,200}:([^\s/]{1,400})|([^\s/:@]{16,400}))@")
_PARAMETER = re.compile(r"(?i)(?:^|[;?&\s])\w{0,20}(?:password|pwd|secret|token|key|sig)=([^;&\s]{6,})")
_OTHER_FORMS = re.compile(
    r"eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.|hooks\.slack\.com/\S{20}|discord(?:app)?\.com/api/webhooks/|\bBearer \S{16}"
)
_RANDOM = re.compile(r"(?=.*\d)(?=.*[a-z])(?=.*[A-Z])[A-Za-z0-9+_=-][A-Za-z0-9+/_=-]{31,}|[0-9a-f]{32,}")
_NAMES_AN_ID = re.compile(r"sha|hash|commit|rev|digest|checksum|(?:^|_)(?:uu)?id$|branch|ref|name")

_QUOTED_SETTING = re.compile(r"""([\w.-]+)["']?[ \t]*[=:][ \t]*("[^"\n]*"|'[^'\n]*')""")
_PLAIN_SETTING = re.compile(r"""(?m)^[^\n="']*?([\w.-]+)["']?(?:[ \t]*=|:?[ \t])[ \t]*([^\s"'\[{][^\n]*)\n?""")
_ELEMENT = re.compile(r"<(\w+)>([^<]*)</\1>")
_CREDENTIAL_FILE = re.compile(
    r"\.(?:env.*|ssh|gnupg|aws|azure|kube|docker|netrc|pypirc|pgpass|dev\.vars|loop-agent|\w*history)"
    r"|.+\.(?:env|pem|key|p12|pfx|jks|kdbx)|id_(?:rsa|dsa|ecdsa|ed25519)"
    r"|(?:.*[._-])?(?:credentials?|secrets?|tokens?|auth|passwords?|keys?)(?:\.(?:json|toml|ya?ml|xml|ini|txt|db))?",
    re.IGNORECASE,
)


def is_secret_name(name: str) -> bool:
    words = _words(name)
    return bool(_SECRET_NAME.search(words)) and not _ABOUT_A_SECRET.search(words)


def is_credential_file(name: str) -> bool:
    """Whether a file or folder of this name usually holds credentials."""
    return bool(_CREDENTIAL_FILE.fullmatch(name))


def secrets_in(name: str, value: str) -> list[str]:
    """The secrets that a variable or setting holds. If there are any, its whole value is the first of them."""
    if _SWITCH.fullmatch(value) or (value.startswith("/") and os.path.lexists(value)):
        return []
    parts = [match[1] or match[2] for match in _LOGIN.finditer(value)] + _PARAMETER.findall(value)
    is_random = _RANDOM.fullmatch(value) and not _NAMES_AN_ID.search(_words(name))
    if parts or is_random or is_secret_name(name) or has_known_form(value):
        return [value, *parts]
    return []


def has_known_form(text: str) -> bool:
    return bool(_ANY_FORM.search(text) or _OTHER_FORMS.search(text))


def without_logins(text: str) -> str:
    """Takes the names and passwords out of web addresses."""
    return _LOGIN.sub("", text)


def without_credentials(text: str) -> tuple[str, list[str]]:
    """Takes the secrets out of a file of settings, whether it is INI, TOML, YAML, JSON or XML. Returns both parts."""
    found = [match[1] or match[2] for match in _LOGIN.finditer(text)]

    def is_secret(setting: re.Match[str]) -> bool:
        secrets = secrets_in(setting[1], setting[2].strip().strip("\"'"))
        found.extend(secrets)
        return bool(secrets)

    def emptied(setting: re.Match[str], empty: str) -> str:
        return setting[0].replace(setting[2], empty) if is_secret(setting) else setting[0]

    text = _ELEMENT.sub(lambda element: emptied(element, ""), without_logins(text))
    text = _QUOTED_SETTING.sub(lambda setting: emptied(setting, '""'), text)
    text = _PLAIN_SETTING.sub(lambda line: "" if "<" not in line[0] and is_secret(line) else line[0], text)
    return text, found


def _words(name: str) -> str:
    """Spells `npmAuthToken` and `NPM-AUTH-TOKEN` alike."""
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", "_", name).lower()
