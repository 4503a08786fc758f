"""File names that conventionally contain secrets. Each pattern matches a whole lower-case base name."""

import re

SECRET_FILE_PATTERN = (
    r"\.env(?:\.[^/]*)?|\.netrc|\.npmrc|\.pypirc|\.pgpass|\.git-credentials|credentials|credentials?\.json"
    r"|secrets\.[^/]*|id_(?:rsa|dsa|ecdsa|ed25519)|[^/]*\.(?:pem|key|p12|pfx|jks|keystore)"
)
SECRET_TEMPLATE_PATTERN = r"\.env(?:\.[^/]*)?\.(?:example|sample|template)"
POSSIBLE_SECRET_PATTERN = (
    r"[^/]*\.(?:env|envrc|tfvars|tfstate)|[^/]*(?:credential|secret|password|token|api[-_]?key)s?"
    r"(?:[^a-z/][^/]*)?\.(?:json|ya?ml|toml|ini|cfg|conf|properties|txt|csv|xml)"
)
_MAX_NAME_CHARS = 255


def is_secret_file(path: str) -> bool:
    """Return whether the name of `path` suggests secrets. Templates such as `.env.example` do not."""
    name = path.replace("\\", "/").rpartition("/")[2][-_MAX_NAME_CHARS:].lower()
    is_match = re.fullmatch(f"{SECRET_FILE_PATTERN}|{POSSIBLE_SECRET_PATTERN}", name) is not None
    return is_match and not re.fullmatch(SECRET_TEMPLATE_PATTERN, name)
