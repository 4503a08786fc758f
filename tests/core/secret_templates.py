"""Templates of secrets, filled with random values at run time so that no file contains a secret.

`‹alnum40›` is 40 random characters of that alphabet and `‹pw›` a password of any style. «…» marks the secret.
"""  # noqa: RUF002

import base64
import json
import random
import re
import string
import uuid
from collections.abc import Callable, Iterator
from typing import NamedTuple

_ALNUM = string.ascii_letters + string.digits
_ALPHABETS = {
    "alnum": _ALNUM,
    "alpha": string.ascii_letters,
    "digit": string.digits,
    "hex": "0123456789abcdef",
    "lower": string.ascii_lowercase + string.digits,
    "upper": string.ascii_uppercase + "234567",
    "url": _ALNUM + "-_",
    "base": _ALNUM + "+/",
    "symbol": _ALNUM + "!@#$%^&*()_+-=",
}
_WORDS = ["winter", "dragon", "maple", "harbor", "falcon", "orchid", "copper", "violet"]
_PEM = "PRIVATE KEY-----"

VENDOR_KEYS = [
    f"«{key}»"
    for key in """
    sk-ant-api03-‹url93›AA  sk-ant-oat01-‹url95›  sk-proj-‹url74›T3BlbkFJ‹url74›  sk-svcacct-‹url120›
    sk-‹alnum20›T3BlbkFJ‹alnum20›  sk-or-v1-‹hex64›  sk-‹hex32›  hf_‹alpha34›  gsk_‹alnum52›  xai-‹alnum80›
    pplx-‹alnum48›  r8_‹alnum37›  nvapi-‹url64›  lsv2_pt_‹hex32›_‹hex10›  pcsk_‹alnum6›_‹alnum63›
    tvly-dev-‹alnum32›  ghp_‹alnum36›  gho_‹alnum36›  ghs_‹alnum36›  github_pat_‹alnum22›_‹alnum59›
    glpat-‹url20›  glrt-‹url20›  glpat-‹url27›.01.‹lower9›  ATATT3‹url177›=‹hex8›  npm_‹alnum36›
    pypi-AgEIcHlwaS5vcmc‹url150›  rubygems_‹hex48›  oy2‹lower43›  CLOJARS_‹hex60›  dckr_pat_‹url27›
    AKCp‹alnum69›  sqp_‹hex40›  CCIPAT_‹alnum22›_‹hex40›  bkua_‹hex40›  sgp_‹hex16›_‹hex40›  AKIA‹upper16›
    ASIA‹upper16›  IQoJb3JpZ2lu‹base900›  ABSKQmVk‹base120›  AIza‹url35›  GOCSPX-‹url28›  ya29.a0‹url160›
    1//0‹url100›  ‹alnum3›8Q~‹url34›  LTAI‹alnum20›  dop_v1_‹hex64›  HRKU-AA‹url58›  fm2_‹base200›
    nfp_‹alnum36›  rnd_‹alnum28›  sbp_‹hex40›  pscale_pw_‹url43›  npg_‹alnum12›  dapi‹hex32›  pul-‹hex40›
    atlasv1.‹alnum67›  tskey-auth-‹alnum12›-‹alnum32›  hvs.‹url95›  dp.st.dev.‹alnum43›  ops_eyJ‹base300›
    AGE-SECRET-KEY-1‹upper58›  xoxb-‹digit12›-‹digit13›-‹alnum24›  xapp-1-‹upper11›-‹digit13›-‹hex64›
    xoxp-‹digit12›-‹digit12›-‹digit13›-‹hex32›  MTA0‹alnum22›.‹url6›.‹url38›  ‹digit10›:AA‹url33›
    SG.‹url22›.‹url43›  SK‹hex32›  key-‹hex32›  xkeysib-‹hex64›-‹alnum16›  re_‹alnum8›_‹alnum24›
    EAAG‹alnum60›ZB‹alnum90›  sk_live_‹alnum99›  rk_test_‹alnum24›  whsec_‹alnum32›  sq0atp-‹url22›
    shpat_‹hex32›  sntryu_‹hex64›  glsa_‹alnum32›_‹hex8›  NRAK-‹upper27›  dt0c01.‹upper24›.‹upper64›
    phx_‹alnum43›  PMAK-‹hex24›-‹hex34›  lin_api_‹alnum40›  ntn_‹digit11›‹alnum35›  secret_‹alnum43›
    figd_‹url40›  pat-na1-‹uuid›  sk.eyJ‹url60›.‹url22›  eyJhbGciOiJIUzI1NiJ9.eyJ‹url60›.‹url43›
    eyJhbGciOiJSUzI1NiJ9.eyJ‹url900›.‹url342›  b3BlbnNzaC1rZXktdjE‹base300›  sk_‹hex48›  sha256~‹url43›
    v1.0-‹hex24›-‹hex146›  AQVN‹url36›  pat‹alnum14›.‹hex64›  sl.B‹url136›  pnu_‹alnum36›
    A3-‹upper6›-‹upper11›-‹upper5›-‹upper5›-‹upper5›  csk-‹lower48›  fw_‹alnum24›  cio‹alnum32›  AKID‹alnum32›
    vcp_‹alnum56›  napi_‹lower64›  M‹alnum23›.‹url6›.‹url27›
    """.split()  # noqa: SIM905
]


def _build_key_block(
    prefix: str = "", end: str = "\n", label: str = "RSA ", lines: slice = slice(None)
) -> str:
    block = [f"-----BEGIN {label}{_PEM}", *["‹base64›"] * 12, "‹base22›==", f"-----END {label}{_PEM}"][lines]
    return prefix.format(1) + "«" + "".join(
        (end + prefix.format(number + 1) if number else "") + line for number, line in enumerate(block)
    ) + "»"  # fmt: skip


KEY_BLOCKS = [
    _build_key_block(),
    _build_key_block(label="OPENSSH ", end="\r\n"),
    _build_key_block(label="", end=" "),
    _build_key_block(lines=slice(5)),
    _build_key_block(lines=slice(4, None)),
    _build_key_block("    ", lines=slice(5)),
    _build_key_block("+"),
    _build_key_block("-", lines=slice(5)),
    _build_key_block("{:6}\t"),
    _build_key_block("{:6}→", lines=slice(6)),
    _build_key_block("keys/id.pem:{}:", lines=slice(6)),
    '{"private_key": "' + _build_key_block(end="\\n") + '\\n", "client_id": "1"}',
    'KEY="' + _build_key_block(end="\\n", lines=slice(4)),
    'pem = "' + _build_key_block(end='\\n" +\n  "') + '"',
    f"«-----BEGIN EC {_PEM}\n‹base64›\n‹base17›»",
    f"«-----BEGIN RSA {_PEM}\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,‹hex32›\n\n‹base64›\n‹base64›»",
    "«-----BEGIN PGP PRIVATE"
    " KEY BLOCK-----\n\n‹base64›\n‹base64›\n=‹base4›\n-----END PGP PRIVATE KEY BLOCK-----»",
    "Private-Lines: 2\n«‹base64›\n‹base64›»\nPrivate-MAC: 0",
]

IN_CONTEXT = [
    "«‹base76›+ASt‹base6›==»",
    "«‹alnum52›JQQJ99‹alnum26›»",
    "«‹hex32›-us21»",
    "shippo_live_«‹hex40›»",
    "«AKIA‹upper16›,‹base40›»",
    # URLs and connection strings
    "postgres://app:«‹pw›»@db.internal:5432/shop",
    "see https://ci:«‹alnum20›»@git.acme.dev/shop.git for it",
    "https://aws:«‹url900›»@pkgs.acme.dev/simple",
    "redis://:«‹pw›»@cache:6379/0",
    "mongodb+srv://admin:«‹alnum8›@‹alnum6›»@cluster0.acme.net/db",
    "amqp://guest:«‹alpha8›/‹alnum8›»@mq",
    "https://«‹hex40›»:x-oauth-basic@github.com/acme/shop",
    "https://«‹hex32›»@o1.ingest.sentry.io/42",
    "app:«‹pw›»@tcp(db:3306)/shop",
    "https://api.acme.dev/v1?user=7&access_token=«‹alnum32›»&page=2",
    "https://api.acme.dev/v1?key=«‹alnum32›»",
    "https://api.acme.dev/v1?apikey=«‹hex32›»&q=1",
    "https://a.blob.core.windows.net/c?sv=2022-11-02&sig=«‹alnum43›%3D»&sp=r",
    "https://b.s3.amazonaws.com/k?X-Amz-Expires=60&X-Amz-Signature=«‹hex64›»",
    "jdbc:mysql://db/shop?user=app&password=«‹pw›»&ssl=true",
    "Server=db;User Id=sa;Password=«‹pw›»;Encrypt=true",
    "Driver={ODBC};Uid=sa;Pwd=«‹pw›»;",
    "AccountName=shop;AccountKey=«‹base86›==»;EndpointSuffix=core.windows.net",
    "SharedAccessKeyName=Root;SharedAccessKey=«‹base43›=»",
    "host=db user=app password=«‹pw›» sslmode=require",
    "https://hooks.slack.com/services/«T‹upper10›/B‹upper10›/‹alnum24›»",
    "https://discord.com/api/webhooks/1043128379128371/«‹url68›»",
    "https://api.telegram.org/«bot‹digit10›:AA‹url33›»/getMe",
    # Headers
    "Authorization: Bearer «‹url40›»",
    "curl -H 'authorization: Basic «‹login›»' localhost",
    '{"Authorization": "Token «‹hex40›»"}',
    "Authorization: «‹alnum32›»",
    "X-Api-Key: «‹uuid›»",
    "PRIVATE-TOKEN: «‹alnum20›»",
    "Ocp-Apim-Subscription-Key: «‹hex32›»",
    "Cookie: theme=dark; sessionid=«‹lower32›»; lang=en",
    "Set-Cookie: sid=«‹url40›»; Path=/; HttpOnly",
    # Shell and env files
    "export DB_PASSWORD=«‹pw›»",
    "DB_PASSWORD=«‹symbol20›»",
    "POSTGRES_PASSWORD=«‹word›»",
    "PGPASSWORD=«‹pw›» psql -h db",
    "export JWT_SECRET='«‹symbol32›»'",
    'SMTP_PASS="«‹word› ‹word› ‹word›»"',
    "AWS_SECRET_ACCESS_KEY=«‹base40›»",
    "MAILJET_KEY=«‹hex32›»",
    "API_KEY_STAGING=«‹alnum32›»",
    "SECRET_KEY_BASE=«‹hex128›»",
    "TWILIO_AUTH_TOKEN=«‹hex32›»",
    '$env:API_TOKEN = "«‹alnum24›»"',
    "ENV API_KEY «‹alnum32›»",
    "docker run -e MYSQL_ROOT_PASSWORD=«‹pw›» mysql",
    "//registry.acme.dev/:_authToken=«‹uuid›»",
    # Data and settings files
    '{"user": "app", "password": "«‹symbol16›»"}',
    '{"clientSecret":"«‹url40›»"}',
    '{\\"api_key\\": \\"«‹alnum32›»\\"}',
    '{"auths": {"ghcr.io": {"auth": "«‹login›»"}}}',
    '{"name": "DB_PASSWORD", "value": "«‹pw›»"}',
    "{'refresh_token': '«‹url50›»'}",
    "db:\n  password: «‹pw›»\n  port: 5432",
    "db:\n  password: «‹word›»\n  port: 5432",
    "- name: API_TOKEN\n  value: «‹alnum32›»",
    "client_secret: |\n  «‹alnum40›»",
    "client-key-data: «‹base200›»",
    '[pypi]\npassword = "«‹pw›»"',
    "[default]\naws_secret_access_key = «‹base40›»",
    "spring.datasource.password=«‹pw›»",
    "PrivateKey = «‹base43›=»",
    "<password>«‹pw›»</password>",
    '<add key="ApiKey" value="«‹alnum32›»" />',
    '<user name="app" password="«‹pw›»"/>',
    "machine api.acme.dev login app password «‹pw›»",
    "machine api.acme.dev\n  login app\n  password «‹word›»",
    "requirepass «‹pw›»",
    # Code
    'SECRET_KEY = "«django-insecure-‹symbol50›»"',
    'connect(host="db", password="«‹pw›»")',
    'api_key: str = "«‹alnum32›»"',
    "const apiKey = `«‹alnum32›»`;",
    'const TOKEN: &str = "«‹alnum32›»";',
    'token := "«‹hex40›»"',
    "'password' => '«‹pw›»',",
    'config["secret"] = "«‹alnum24›»"',
    'source.setPassword("«‹pw›»");',
    "define('DB_PASSWORD', '«‹pw›»');",
    'os.getenv("API_KEY", "«‹alnum32›»")',
    'process.env.JWT_SECRET || "«‹alnum32›»"',
    # Commands
    "deploy --password «‹pw›» --force",
    "deploy --token=«‹alnum32›»",
    'deploy --api-key "«‹hex32›»"',
    "java -Ddb.password=«‹pw›» -jar app.jar",
    "mysql -u root -p«‹pw›» shop",
    "mysqldump -h db -p'«‹symbol14›»' shop",
    "curl -s -u admin:«‹pw›» https://acme.dev",
    'curl -X POST \\\n  --user "admin:«‹pw›»" https://acme.dev',
    "sshpass -p «‹pw›» ssh app@host",
    "smbclient -U app%«‹pw›» //host/share",
    "gh secret set DEPLOY --body '«‹pw›»'",
    "zip -r -P «‹pw›» out.zip dist",
    "net user app «‹pw›» /add",
    "ENV SECRET_KEY «‹word›#‹digit4›»",
    "https://maps.test/geocode?key=«‹hex32›»&q=1",
    "app --password «‹word›!»",
    "docker login -u app -p «‹pw›» ghcr.io",
    "redis-cli -h cache -a «‹pw›» ping",
    "openssl rsa -passin pass:«‹pw›» -in a.pem",
    "aws configure set aws_secret_access_key «‹base40›»",
    # SQL and prose
    "CREATE ROLE app WITH LOGIN PASSWORD '«‹pw›»';",
    "ALTER USER 'app'@'%' IDENTIFIED BY '«‹pw›»';",
    "the password is «‹pw›»",
    "My API key is «‹alnum32›». Use it.",
    "**Password:** `«‹pw›»`",
    "密码是«‹pw›»，请登录",
]

IN_TOOLS = [
    "terraform apply -var 'db_password=«‹pw›»'",
    "helm install shop . --set postgresql.auth.password=«‹pw›»,image.tag=1",
    "kubectl create secret generic db --from-literal=password=«‹pw›»",
    'gh secret set DEPLOY_TOKEN --body "«‹alnum40›»"',
    "heroku config:set SESSION_SECRET=«‹hex64›» -a shop",
    "npm config set //registry.acme.dev/:_authToken «‹alnum40›»",
    "wget --user=app --http-password=«‹pw›» https://acme.dev/a",
    "keytool -list -keystore a.jks -storepass «‹pw›»",
    "echo «‹pw›» | docker login -u app --password-stdin",
    "echo 'app:«‹pw›»' | chpasswd",
    "htpasswd -b .htpasswd app «‹pw›»",
    "kubeadm join 10.0.0.1:6443 --token «‹lower6›.‹lower16›»",
    "vault login token=«s.‹alnum24›»",
    "set DB_PASS=«‹pw›»",
    "set -gx OPENWEATHER_API_KEY «‹hex32›»",
    'ConvertTo-SecureString "«‹pw›»" -AsPlainText -Force',
    "ARG NPM_TOKEN=«‹uuid›»",
    'Environment="GRAFANA_ADMIN_PASSWORD=«‹pw›»"',
    "      - RABBITMQ_DEFAULT_PASS=«‹pw›»",
    "NEXTAUTH_SECRET=«‹base43›=»",
    "APP_KEY=«base64:‹base43›=»",
    "MAIL_PASSWORD=«‹pw›» # staging",
    "ETH_PRIVATE_KEY=«0x‹hex64›»",
    "DD_API_KEY: «‹hex32›»",
    "ansible_become_pass: «‹pw›»",
    "  POSTGRES_PASSWORD: «‹word›»",
    "data:\n  db-password: «‹login›»",
    "  client-certificate: a.crt\n  token: «‹alnum64›»",
    '"SecretAccessKey": "«‹base40›»",',
    '"SessionToken": "«‹base400›»",',
    '"SecretString": "{\\"password\\":\\"«‹pw›»\\"}"',
    '{"primaryKey": "«‹base86›==»"}',
    '{"accessToken":"«‹url64›»","expiresAt":1}',
    '"ConnectionStrings": {"Main": "Data Source=db;User ID=sa;Password=«‹pw›»"}',
    "<key>APIKey</key>\n<string>«‹alnum32›»</string>",
    '<property name="hibernate.connection.password">«‹pw›»</property>',
    '<string name="maps_api_key">«‹alnum39›»</string>',
    "<wsse:Password>«‹pw›»</wsse:Password>",
    'storePassword "«‹pw›»"',
    'private static final String CLIENT_SECRET = "«‹alnum32›»";',
    '#define WIFI_PASSWORD "«‹pw›»"',
    'let api_key = String::from("«‹alnum32›»");',
    'var jwtKey = []byte("«‹alnum32›»")',
    'app.secret_key = b"«‹hex48›»"',
    'requests.get(url, auth=("app", "«‹pw›»"))',
    'req.Header.Set("X-Auth-Token", "«‹hex32›»")',
    "$db_pass = '«‹pw›»';",
    ':password => "«‹pw›»"',
    'Config{User: "app", Password: "«‹pw›»"}',
    "Settings(user='app', password='«‹pw›»', port=5432)",
    '<Map accessToken="«‹alnum40›»" />',
    "grant_type=password&username=app&password=«‹pw›»",
    "client_id=shop&client_secret=«‹url32›»&scope=read",
    "https://acme.dev/cb#id_token=«‹url80›»&state=1",
    "otpauth://totp/acme:app?secret=«‹upper32›»&issuer=acme",
    "pip install --index-url https://app:«‹alnum24›»@pkgs.acme.dev/simple shop",
    "origin\thttps://oauth2:«‹url20›»@gitlab.acme.dev/shop.git (fetch)",
    "sqlplus app/«‹pw›»@db:1521/orcl",
    "db.internal:5432:shop:app:«‹pw›»",
    "> Proxy-Authorization: Basic «‹login›»",
    "x-goog-api-key: «‹alnum39›»",
    "Authorization: ApiKey «‹base58›==»",
    "X-Vault-Token: «‹alnum26›»",
    'curl --cookie "session=«‹url48›»" localhost',
    "level=info msg=login user=app password=«‹pw›» ok=true",
    "Unseal Key 1: «‹base44›»",
    "Root Token: «‹alnum28›»",
    "A temporary password is generated for root@localhost: «‹symbol12›»",
    "Log in as admin with password «‹pw›».",
    "here's the token for staging: «‹alnum40›»",
    "| DB password | «‹pw›» |",
    "Client secret: «‹url34›»",
    'psk="«‹word› ‹word› 42»"',
    "AUTH_SECRET=\x1b[32m«‹alnum32›»\x1b[0m",
    "db.createUser({user: 'app', pwd: '«‹pw›»'})",
    "REDIS_URL=rediss://default:«‹alnum32›»@eu1.acme.io:6379",
    'DATABASE_URL="mysql://root:«‹pw›»@localhost:3306/app"',
    "sqlalchemy.url = postgresql+psycopg://app:«‹pw›»@db/app",
    "CLOUDINARY_URL=cloudinary://123456789012345:«‹url27›»@demo",
    "CLOUDFLARE_API_TOKEN=«‹url40›»",
    "AZURE_OPENAI_KEY=«‹hex32›»",
    "ENCRYPTION_KEY=«‹hex64›»",
    "WEBHOOK_SIGNING_SECRET = '«‹alnum32›»'",
    'declare -x VAULT_PASSWORD="«‹pw›»"',
    "+GITHUB_CLIENT_SECRET=«‹hex40›»",
    ".env.local:12:ALGOLIA_ADMIN_KEY=«‹hex32›»",
    "    14\tMINIO_SECRET_KEY=«‹pw›»",
    "# OLD_DB_PASSWORD=«‹pw›»",
    "NEO4J_AUTH=«neo4j/‹pw›»",
    'WALLET_MNEMONIC="«‹word› ‹word› ‹word› ‹word› ‹word› ‹word› ‹word› ‹word› ‹word› ‹word› ‹word› ‹word›»"',
    "TF_VAR_admin_password=«‹pw›» terraform plan",
    "setx API_SECRET «‹alnum32›»",
    '"Env": ["PATH=/bin", "MONGO_INITDB_ROOT_PASSWORD=«‹pw›»"]',
    '"env": {"BRAVE_API_KEY": "«BSA‹url28›»"}',
    '"args": ["--access-token", "«‹alnum40›»"]',
    '{"identitytoken": "«‹alnum60›»"}',
    '{"d": "«‹url86›»", "kty": "EC"}',
    "environ({'HOME': '/root', 'SLACK_SIGNING_SECRET': '«‹hex32›»'})",
    "headers: { 'x-functions-key': '«‹url54›==»' }",
    "github.com:\n    oauth_token: «‹hex40›»\n    user: app",
    "      basic_auth:\n        password: '«‹pw›»'",
    "bindPW: «‹pw›»",
    'adminPassword: "«‹pw›»"',
    '  secret_key  = "«‹base40›»"',
    'variable "db_password" {\n  default = "«‹pw›»"\n}',
    "signing.password=«‹pw›»",
    'sasl.jaas.config=PlainLoginModule required username="app" password="«‹pw›»";',
    "wpa_passphrase=«‹pw›»",
    "rpcpassword=«‹alnum32›»",
    "[mysql]\nuser=root\npassword=«‹pw›»",
    "protocol=https\nhost=github.com\nusername=app\npassword=«‹hex40›»",
    "extraheader = AUTHORIZATION: basic «‹login›»",
    'proxy_set_header Authorization "Bearer «‹alnum40›»";',
    "<ClientSecret>«‹alnum32›»</ClientSecret>",
    '<input type="hidden" name="api_token" value="«‹alnum40›»">',
    'client = OpenAI(api_key="«‹alnum48›»")',
    'jwt.sign(payload, "«‹alnum32›»")',
    'DriverManager.getConnection(url, "app", "«‹pw›»")',
    'props.put("password", "«‹pw›»");',
    'os.environ["HUB_TOKEN"] = "«‹alnum37›»"',
    'val apiSecret: String = "«‹alnum32›»"',
    'const char* password = "«‹pw›»";',
    'smtp.login("app@acme.dev", "«‹pw›»")',
    "await page.fill('#password', '«‹pw›»')",
    "self.password = '«‹pw›»'",
    "mongosh --host db -u app -p «‹pw›»",
    "psql \"host=db password='«‹pw›»'\"",
    "az login --service-principal -u app --password «‹url34›»",
    "ngrok config add-authtoken «‹alnum27›_‹alnum21›»",
    "wandb login «‹hex40›»",
    "gpg --batch --passphrase «‹pw›» -d a.gpg",
    "unzip -P «‹pw›» backup.zip",
    "mount -t cifs //nas/a /mnt -o username=app,password=«‹pw›»,vers=3",
    'curl -d \'{"email":"a@acme.dev","password":"«‹pw›»"}\' localhost/login',
    'curl -F "token=«‹alnum30›»" localhost',
    'curl -H "apikey: «‹alnum32›»" localhost',
    "GET /socket?auth=«‹alnum32›» HTTP/1.1",
    "http://127.0.0.1:8888/lab?token=«‹hex48›»",
    "https://api.acme.dev/weather?q=Oslo&appid=«‹hex32›»",
    "redirect=https%3A%2F%2Facme.dev%3Faccess_token%3D«‹alnum32›»",
    "CREATE LOGIN app WITH PASSWORD = N'«‹pw›»';",
    "create user app with password '«‹pw›»';",
    "Username: admin\nPassword: «‹pw›»",
    "use this api key «‹alnum32›» for now",
    "Your new secret is:\n\n  «‹alnum40›»",
    "Secret access key: «‹base40›»",
]

IN_SENTENCES = [
    "I changed the admin password to «‹pw›» this morning.",
    "The password for the staging database (read replica) is «‹pw›», don't share it",
    'my password is "«‹word› ‹word› ‹word›»"',
    "The wifi password is «‹word›-‹word›-‹word›».",
    "Use «‹strong›» as the password when it asks.",
    "«‹alnum32›» is the new API key",
    "You can log in with admin / «‹pw›» on staging",
    "The creds are deploy:«‹strong›», see the wiki",
    "I rotated the signing key yesterday and the new one is «‹hex64›»",
    "Our Datadog API key, if you need it again, is «‹hex32›».",
    "Here is the token you asked for:\n\n```\n«‹alnum40›»\n```",
    "the webhook secret should be «‹strong›» from now on",
    "sudo password on that box is still «‹pw›»",
    "The PIN for the test card is «‹digit6›».",
    "Das Passwort für die Datenbank lautet «‹pw›».",
    "Mein Datenbankpasswort ist «‹pw›»",
    "Der API-Schlüssel ist «‹alnum32›».",
    "Le mot de passe du serveur est «‹pw›», merci",
    "Voici la clé API : «‹hex32›»",
    "La contraseña de producción es «‹pw›».",
    "A senha do banco é «‹pw›»",
    "La password di root è «‹pw›»",
    "Het wachtwoord is «‹pw›».",
    "Hasło do bazy to «‹pw›»",
    "Veritabanı şifresi «‹pw›» olarak ayarlandı",
    "Пароль от тестовой базы — «‹pw›»",
    "Вот токен для бота: «‹alnum32›»",
    "Mật khẩu của máy chủ là «‹pw›»",
    "كلمة المرور هي «‹pw›»",
    "数据库的密码改成了«‹pw›»，请更新配置",
    "接口密钥为«‹hex32›»。",
    "本番のパスワードは「«‹pw›»」です",
    "APIキーは«‹alnum32›»を使ってください",
    "관리자 비밀번호는 «‹pw›»입니다",
    'senha = "«‹pw›»"',
    '{"contraseña": "«‹pw›»"}',
]

IN_CI_LOGS = [
    "2026-03-02T10:11:12.1234567Z ::add-mask::«‹alnum24›»",
    "##vso[task.setvariable variable=conn;issecret=true]«‹pw›»",
    "+ helm repo add shop https://charts.acme.dev -u ci -p «‹pw›»",
    "+ skopeo copy --dest-creds ci:«‹pw›» a b",
    "+ mvn sonar:sonar -Dsonar.login=«‹hex40›»",
    "+ bash codecov.sh -t «‹uuid›»",
    "[INFO] Authenticating to the registry as ci-bot with token «‹alnum32›»",
    "12:01:07 Generated admin password for grafana: «‹strong›»",
    "  env:\n    CI: true\n    MAILER: «‹alnum32›»",
    "#8 [4/7] RUN echo -n '«‹strong›»' | base64",
    "$ terraform output -raw db_password\n«‹pw›»\n$ exit",
    "2026-03-02T10:11:12.1Z + echo $DEPLOY_TOKEN\n2026-03-02T10:11:12.2Z «‹alnum32›»",
    "DEPLOY_CONFIG=«‹encoded›»",
]

IN_STRUCTURES = [
    '  ~ master_password = "old" -> "«‹pw›»"',
    '      + name  = "DB_PASSWORD"\n      + value = "«‹pw›»"',
    'variable "db_password" {\n  type = string\n  description = "Login"\n  default     = "«‹pw›»"\n}',
    '"conn": {\n  "sensitive": true,\n  "type": "string",\n  "value": "«‹pw›»"\n}',
    'resource "random_password" "db" {\n    length = 16\n    result = "«‹alnum16›»"\n}',
    '{\n  "Name": "/prod/db/password",\n  "Type": "String",\n  "Value": "«‹pw›»"\n}',
    '{\n  "Name": "/prod/conn",\n  "Type": "SecureString",\n  "Value": "«‹pw›»"\n}',
    '{"OutputKey": "AdminPassword", "OutputValue": "«‹pw›»"}',
    "--parameters ParameterKey=DBPassword,ParameterValue=«‹pw›» --region x",
    '{\n  "keyName": "key1",\n  "permissions": "FULL",\n  "value": "«‹base86›==»"\n}',
    "az keyvault secret set --name db-password --value «‹pw›»",
    '{"value": "«‹pw›»", "name": "SMTP_PASSWORD"}',
    "<property>\n  <name>fs.s3a.secret.key</name>\n  <value>«‹base40›»</value>\n</property>",
    "apiVersion: v1\ndata:\n  conn: «‹login›»\nkind: Secret\nmetadata:\n  name: db",
    "kind: Secret\nmetadata:\n  name: db\nstringData:\n  admin: «‹word›»\ntype: Opaque",
    '{\n  "data": {\n    "admin": "«‹login›»"\n  },\n  "kind": "Secret"\n}',
    "  .dockerconfigjson: «‹encoded›»",
    "api_keys:\n  - «‹alnum32›»\nport: 8080",
    'tokens = ["«‹hex32›»"]',
    "passwords:\n  alice: «‹strong›»\nlog: debug",
    "private_token = <<EOT\n«‹alnum32›»\nEOT",
    "User name,Password,Console URL\nalice,«‹pw›»,https://acme.dev",
    "| user | password |\n|---|---|\n| alice | «‹pw›» |",
    "NAME      TOKEN       AGE\ndeployer  «‹alnum24›»  3d",
    "alice:«$apr1$‹alnum8›$‹alnum22›»",
    "«acme_‹alnum40›»",
    "the one you need: «‹alnum32›»",
    '"KeyMaterial": "«‹base200›»",',
    "hmac = «‹hex64›»",
    "args:\n  - --db-password\n  - «‹pw›»",
    "stats auth admin:«‹pw›»",
    'echo "«‹pw›»" > .vault_pass',
    "webhook_url: https://hooks.acme.dev/in/«‹alnum32›»",
    "Evaluating: secrets.DEPLOY_KEY\nResult: '«‹alnum32›»'",
    "+ echo «‹pw›»\n+ docker login -u ci --password-stdin",
    "kubeadm join --certificate-key «‹hex64›»",
    "It rejects «‹strong›» although that's the right password",
    "log in as deploy with «‹word›‹digit4›» and check the queue",
    "db.password=«Maple_‹alpha5›‹digit2›»",
    "snmp_community: «‹pw›»",
    "PASS=«‹pw›»",
]

# Included in measurements, but syntactically identical to "tests pass python3".
AMBIGUOUS = ["user admin, pass «‹pw›»"]

TEMPLATES = (
    VENDOR_KEYS + KEY_BLOCKS + IN_CONTEXT + IN_TOOLS + IN_SENTENCES + IN_CI_LOGS + IN_STRUCTURES + AMBIGUOUS
)

CONTEXTS: dict[str, Callable[[str], str]] = {
    "alone": lambda text: text,
    "between lines": lambda text: f"Here it is:\n{text}\nDone, naïvely ✓",
    "CRLF": lambda text: f"\ufeff$ cat settings\n{text}\n".replace("\r", "").replace("\n", "\r\n"),
    "code fence": lambda text: f"```\n{text}\n```",
    "inside JSON": lambda text: json.dumps({"output": f"ok\n{text}\nnext"}, ensure_ascii=False),
}


class SecretSample(NamedTuple):
    template: str
    context: str
    before: str
    secret: str
    after: str

    @property
    def text(self) -> str:
        return self.before + self.secret + self.after

    def is_leaked_in(self, result: str) -> bool:
        """Return whether `result` contains six consecutive characters that occur only in the secret."""
        result = re.sub(r"\[REDACTED_\w+\]", "\0", result)
        pieces = {self.secret[offset : offset + 6] for offset in range(max(1, len(self.secret) - 5))}
        return any(piece in result and piece not in self.before + self.after for piece in pieces)


def generate_samples(templates: list[str], seed: int) -> Iterator[SecretSample]:
    rng = random.Random(seed)
    for template in templates:
        for context, wrap in CONTEXTS.items():
            filled = re.sub(
                r"‹([a-z]+)(\d*)›", lambda slot: _generate_value(rng, slot[1], int(slot[2] or 0)), template
            )
            yield SecretSample(template, context, *re.split("[«»]", wrap(filled)))


def _generate_value(rng: random.Random, style: str, length: int) -> str:
    word = rng.choice(_WORDS)
    if style == "pw":
        typed = [f"{word}{rng.randrange(100)}", f"{word.title()}{rng.randrange(1990, 2030)}!"]
        generated = [
            _generate_value(rng, "alnum", 16),
            _generate_value(rng, "hex", 24),
            _generate_value(rng, "url", 22).strip("-"),
        ]
        return rng.choice([*typed, f"{word.title()}_{_generate_value(rng, 'digit', 3)}x", *generated])
    if style == "strong":
        return rng.choice([f"{word.title()}{rng.randrange(1990, 2030)}!", _generate_value(rng, "alnum", 16)])
    if style == "encoded":
        document = {"host": "db", "password": _generate_value(rng, "pw", 0)}
        return base64.b64encode(json.dumps(document).encode()).decode()
    if style == "login":
        return base64.b64encode(f"app:{_generate_value(rng, 'pw', 0)}".encode()).decode()
    if style == "uuid":
        return str(uuid.UUID(int=rng.getrandbits(128), version=4))
    return word if style == "word" else "".join(rng.choices(_ALPHABETS[style], k=length))
