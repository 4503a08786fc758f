"""Words that denote a secret in natural languages. Each may be followed by an inflectional suffix."""

_PASSWORD_WORDS = (
    "passwort,kennwort,mot de passe,mdp,contraseña,contrasena,clave,senha,palavra-passe,parola,parolă,"
    "wachtwoord,lösenord,adgangskode,kodeord,passord,salasana,hasło,hasła,haslo,heslo,hesla,jelszó,jelszav,şifre,"
    "sifre,"
    "lozinka,geslo,slaptažod,kata sandi,kata laluan,mật khẩu,nenosiri,парол,лозинка,κωδικ,סיסמ,"
    "كلمة المرور,كلمة مرور,كلمة السر,رمز عبور,گذرواژه,पासवर्ड,পাসওয়ার্ড,รหัสผ่าน,"
    "密码,密碼,口令,パスワード,暗証番号,비밀번호,비번,암호,패스워드"
)
_TOKEN_WORDS = (
    "schlüssel,geheimnis,clé,clef,jeton,llave,chave,segredo,chiave,segreto,sleutel,nyckel,nøgle,nøkkel,avain,"
    "klucz,klíč,kulcs,anahtar,cheia,kunci,khóa,khoá,ключ,токен,секрет,κλειδί,מפתח,טוקן,مفتاح,کلید,توکن,"
    "कुंजी,टोकन,คีย์,โทเค,密钥,密鑰,金鑰,秘钥,令牌,凭证,キー,トークン,シークレット,鍵,키,토큰,시크릿"
)


def _build_pattern(words: str) -> str:
    return "|".join(map(_build_word_pattern, words.split(",")))


def _build_word_pattern(word: str) -> str:
    if word.isascii():
        return rf"\b(?i:{word})" if len(word) <= 3 else f"(?i:{word})"
    # RE2 reads bytes here, so it cannot fold the case of non-ASCII letters.
    return "|".join(dict.fromkeys((word, word.capitalize(), word.upper())))


FOREIGN_PASSWORD_PATTERN = _build_pattern(_PASSWORD_WORDS)
FOREIGN_TOKEN_PATTERN = _build_pattern(_TOKEN_WORDS)
PASSWORD_PATTERN = r"(?i:pass(?:word|wd|phrase|code)|pwd?\b)|PIN\b"
# Words that make a secret likely anywhere nearby, including misspellings and parts of identifiers
PASSWORD_CONTEXT_PATTERN = (
    r"(?i:pas+w[or]*d|pas+ ?(?:code|word)|(?:pas+|recovery|seed) ?phrase|\bp[as]+wd?\b|pwd?\b"
    r"|[a-z_]pass[\x22']|\bpass[ :=]|cred(?:en|s\b)|\blog(?:ged|ging)? ?(?:in|on)(?:to)?\b"
    r"|\bsign(?:ed|ing)? ?in\b|unlock|decrypt|sudo"
    r"|secrets? (?:set|put|add|create)|vault (?:kv|write)|keystore|keychain|wi-?fi)"
)
TOKEN_CONTEXT_PATTERN = (
    r"(?i:secret|token(?:[^si]|$)|key(?:\b|_)|\bauth(?:\b|tok)|authenticat|bearer|hmac|sensitive|signing|seal\b"
    r"|--pat\b|\baccess(?:=| for)|--access\b|\.pfx\b|\.p12\b)|[a-z]Keys\b|\bPAT\b"
)
# Words for an account or a connection, near which a password is plausible
ACCOUNT_PATTERN = (
    r"(?i)(?<![a-z])(?:admin|root|user(?:name|list)?|account|dsn|ssh|vpn|s?ftp|smtp|snmp|protected|encrypted)"
    r"(?![a-z])|管理者|账号|账户|用户|アカウント|계정"
)
# What introduces a value in a sentence: a colon, an arrow, or "is", "to" and their translations
COPULA_PATTERN = (
    r"(?i:[:=：→—–]|->| -|'s|[是为為はが는은가：]"
    r"|\b(?:is|was|are|be|now|still|to|as|use|try|ist|lautet|auf|est"
    r"|sera|es|será|é|è|era|är|er|on|jest|je|este"
    r"|adalah|là|это|теперь|είναι|היא|هي|هو|คือ))"
)
# What introduces the thing that a secret belongs to, which may also contain digits
OWNER_PATTERN = (
    r"(?i:\b(?:for|of|at|in|on|from|by|user(?:name)?|account|host|server|commit|id|named?|branch|version|see"
    r"|für|von|pour|de|du|sur|para|del|do|da|per|di|voor|van|dla|для|от))"
)
