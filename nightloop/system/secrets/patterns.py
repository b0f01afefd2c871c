"""Recognises secrets: by their form, by the name that they are kept under, and in files of settings."""

import os
import re

from nightloop.system.secret_words import SECRET_WORD

PRIVATE_KEY = "a private key"
# Each pattern starts with literal text, which keeps the search fast and linear.
FORMS = {
    PRIVATE_KEY: (
        r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----(?:[ \r]*$|(?:\\[rn]|[\s\"'+,]){0,40}[\w+/]{20})"
    ),
    "an AWS access key": r"A[KS]IA(?<!\w....)[A-Z0-9]{16}\b(?<!EXAMPLE)",  # AWS's own examples end so.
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
    rf"(?!tokeniz)(?:{SECRET_WORD})"
    r"|(?:^|_)(?:key|keys|auth|dsn|cookie|salt|jwt|bearer|authorization)(?:_|$)|(?<!by)(?<!com)pass$|_(?:pwd|pw|pat)$"
)
# AUTH_PROVIDER and TOKEN_URL say something about a secret, and hold none.
_ABOUT_A_SECRET = re.compile(
    r"(?<!webhook)_(?:ur[li]|host|domain|endpoint|provider|type|mode|method|name|file|path|dir|issuer|audience"
    r"|algorithm|backend|store|helper|ttl|expiry|prefix)$|(?:^|_)(?:env|public)_key$"
)
# Bundler keeps the login for a host under that host's name.
_BUNDLER_LOGIN = re.compile(r"BUNDLE_(?!(?:MIRROR|BUILD|LOCAL)__|GEM__(?:TEST|CI|MIT|COC|LINTER|CHANGELOG)$)\w*__\w+")
_SWITCH = re.compile(r"|[01]|true|false|yes|no|on|off|none", re.IGNORECASE)
# A login is a name and a password, or else a long name alone, which is how tokens are put in an address.
_LOGIN = re.compile(r"(?<=://)(?:[^\s/:@]{0,200}:(?!\d+/)([^\s\"']{1,400})|([^\s/:@]{16,400}))@")
_LOGIN_WITH_NO_SCHEME = re.compile(r"[\w.-]+:([^\s/]\S*)@(?!sha256:)\S+")
_ADDRESS = re.compile(r"\bhttps?://[^\s\"'<>]+")
_TOKEN_IN_A_PATH = re.compile(r"(?<=/)(?=[\w-]*\d[\w-]*\d[\w-]*\d)(?=[\w-]*[A-Za-z])[\w-]{20,}(?=/|$)")
# As in a query, a connection string, a list of flags or JSON.
_PAIR = re.compile(r"""(?<![\w.-])([\w.-]{1,100})(?:=|["']\s*:\s*)["']?([^\s;&,"']{6,})""")
_OTHER_FORMS = re.compile(
    r"eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.|hooks\.slack\.com/\S{20}|discord(?:app)?\.com/api/webhooks/|\bBearer \S{16}"
)
_RANDOM = re.compile(r"(?=.*\d)(?=.*[a-z])(?=.*[A-Z])[A-Za-z0-9+_=-][A-Za-z0-9+/_=-]{31,}|[0-9a-f]{32,}")
_NAMES_AN_ID = re.compile(r"sha|hash|commit|rev|digest|checksum|(?:^|_)(?:uu)?id$|branch|ref|name")

_QUOTED_SETTING = re.compile(r"""([\w.-]+)["']?[ \t]*[=:][ \t]*("[^"\n]*"|'[^'\n]*')""")
_PLAIN_SETTING = re.compile(r"""(?m)^[^\n="']*?([\w.-]+)["']?(?:[ \t]*=|:?[ \t])[ \t]*([^\s"'\[{][^\n]*)\n?""")
_ELEMENT = re.compile(r"<(\w+)>(?:<!\[CDATA\[(.*?)\]\]>|([^<]*))</\1>")
_MAVEN_LOGINS = re.compile(r"<servers>.*?</servers>", re.DOTALL)
_TEMPLATE = re.compile(r"\.(?:example|sample|template|dist)$")
_CREDENTIAL_FILE = re.compile(
    r"\.(?:env.*|ssh|gnupg|aws|azure|kube|docker|netrc|pypirc|pgpass|dev\.vars|loop-agent|\w*history)"
    r"|.+\.(?:env|pem|key|p12|pfx|jks|kdbx|tfvars|tfstate)|id_(?:rsa|dsa|ecdsa|ed25519)"
    r"|(?:.*[._-])?(?:credentials?|secrets?|tokens?|auth|passwords?|keys?)(?:\.(?:json|toml|ya?ml|xml|ini|txt|db))?",
    re.IGNORECASE,
)


def is_secret_name(name: str) -> bool:
    words = _words(name)
    return bool(_BUNDLER_LOGIN.fullmatch(name) or (_SECRET_NAME.search(words) and not _ABOUT_A_SECRET.search(words)))


def is_credential_file(name: str) -> bool:
    """Whether a file or folder of this name usually holds credentials."""
    return bool(_CREDENTIAL_FILE.fullmatch(name)) and not _TEMPLATE.search(name)


def secrets_in(name: str, value: str) -> list[str]:
    """The secrets that a variable or setting holds. If there are any, its whole value is the first of them."""
    if _SWITCH.fullmatch(value) or (value.startswith("/") and os.path.lexists(value)):
        return []
    parts = _secrets_in_addresses(value)
    parts += [login[1]] if (login := _LOGIN_WITH_NO_SCHEME.fullmatch(value)) else []
    parts += [
        text for key, text in _PAIR.findall(value) if key.lower() in ("pwd", "sig") or _is_named_secret(key, text)
    ]
    is_random = _RANDOM.fullmatch(value) and not _NAMES_AN_ID.search(_words(name))
    if parts or is_random or _is_named_secret(name, value) or has_known_form(value):
        return [value, *parts]
    return []


def _is_named_secret(name: str, value: str) -> bool:
    """MAX_TOKENS=8000 is a count, and AUTH_SERVER=http://localhost is an address that anyone may know."""
    if not is_secret_name(name) or _SWITCH.fullmatch(value) or value.startswith("$"):
        return False
    words = _words(name)
    is_a_count = value.isdigit() and "token" in words
    return not (is_a_count or (_ADDRESS.fullmatch(value) and "webhook" not in words and "dsn" not in words))


def _secrets_in_addresses(text: str) -> list[str]:
    logins = [match[1] or match[2] for match in _LOGIN.finditer(text)]
    return logins + [token for address in _ADDRESS.findall(text) for token in _TOKEN_IN_A_PATH.findall(address)]


def has_known_form(text: str) -> bool:
    return bool(_ANY_FORM.search(text) or _OTHER_FORMS.search(text))


def without_logins(text: str) -> str:
    """Takes the names, passwords and tokens out of web addresses."""
    return _ADDRESS.sub(lambda address: _TOKEN_IN_A_PATH.sub("hidden", address[0]), _LOGIN.sub("", text))


def without_credentials(text: str) -> tuple[str, list[str]]:
    """Takes the secrets out of a file of settings, whether it is INI, TOML, YAML, JSON or XML. Returns both parts."""
    found = _secrets_in_addresses(text)

    def is_secret(name: str, value: str) -> bool:
        # In a file, `key` alone is as often that of a cache or a map.
        secrets = secrets_in("" if name == "key" else name, value)
        found.extend(secrets)
        return bool(secrets)

    def element(match: re.Match[str]) -> str:
        return f"<{match[1]}></{match[1]}>" if is_secret(match[1], match[2] or match[3] or "") else match[0]

    def quoted(match: re.Match[str]) -> str:
        return match[0].removesuffix(match[2]) + '""' if is_secret(match[1], match[2][1:-1]) else match[0]

    def plain(line: re.Match[str]) -> str:
        is_xml = line[0].lstrip().startswith("<")
        return "" if not is_xml and is_secret(line[1], re.split(r"\s#", line[2])[0].strip()) else line[0]

    for servers in _MAVEN_LOGINS.findall(text):
        found += re.findall("<value>([^<]+)</value>", servers)
    text = _MAVEN_LOGINS.sub("", _ELEMENT.sub(element, without_logins(text)))
    return _PLAIN_SETTING.sub(plain, _QUOTED_SETTING.sub(quoted, text)), found


def _words(name: str) -> str:
    """Spells `npmAuthToken` and `NPM-AUTH-TOKEN` alike."""
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", "_", name).lower()
