"""Keys that are recognized by format alone. Each row has a kind, a prefix and a suffix pattern.

A prefix must be valid in RE2 and `re`, and rare in ordinary text. The suffix uses `re` syntax. Lengths are
lower bounds, because vendors lengthen keys and logs truncate them. The first matching row sets the kind.
"""

_ALNUM = "[A-Za-z0-9]"
_BASE64 = "[A-Za-z0-9+/=]"
_URLSAFE = "[A-Za-z0-9_-]"
_HEX = "[0-9a-fA-F]"
_DOTTED = rf"{_URLSAFE}{{20,}}(?:\.{_URLSAFE}+)*"

VENDOR_KEYS = (
    # Models
    ("anthropic_key", "sk-ant-", _URLSAFE + "{20,}"),
    ("openai_key", "sk-(?:proj|svcacct|admin|None)-", _URLSAFE + "{20,}"),
    (
        "api_key",
        "sk-",
        rf"(?:[a-z0-9]{{1,8}}-){{0,2}}(?:{_ALNUM}{{20}}|(?=\S{{0,20}}\d)(?=\S{{0,20}}[A-Z]){_URLSAFE}{{32}}){_URLSAFE}*",
    ),
    ("api_key", "sk_[a-z]*[0-9A-Z]", _ALNUM + "{20,}"),
    ("huggingface_token", "hf_|api_org_", _ALNUM + "{30,}"),
    ("groq_key", "gsk_", _ALNUM + "{40,}"),
    ("xai_key", "xai-", _ALNUM + "{40,}"),
    ("perplexity_key", "pplx-", _ALNUM + "{40,}"),
    ("replicate_token", "r8_", _ALNUM + "{35,}"),
    ("nvidia_key", "nvapi-", _URLSAFE + "{40,}"),
    ("langsmith_key", "lsv2_(?:pt|sk)_", r"\w{32,}"),
    ("pinecone_key", "pcsk_", r"\w{40,}"),
    ("cerebras_key", "csk-", _ALNUM + "{40,}"),
    ("fireworks_key", "fw_[a-z]*[0-9A-Z]", _ALNUM + "{18,}"),
    ("tavily_key", "tvly-", _URLSAFE + "{28,}"),
    # Forges and registries
    ("github_token", "gh[pousr]_", rf"{_ALNUM}{{20}}\w*"),
    ("github_token", "github_pat_", r"\w{22,}"),
    ("gitlab_token", "gl(?:pat|ptt|dt|rt|cbt|ft|ffct|imt|oas|soat|agent)-|GR1348941", _DOTTED),
    ("atlassian_token", "ATATT3|ATCTT3|ATBB", r"[\w=-]{28,}"),
    ("npm_token", "npm_", _ALNUM + "{30,}"),
    ("pypi_token", "pypi-Ag", _URLSAFE + "{30,}"),
    ("rubygems_key", "rubygems_", _HEX + "{48,}"),
    ("crates_token", "cio[a-z]*[0-9A-Z]", rf"(?={_ALNUM}*[a-z]){_ALNUM}{{24,31}}\b"),
    ("nuget_key", "oy2", r"[a-z0-9]{43}\b"),
    ("clojars_token", "CLOJARS_", _ALNUM + "{60,}"),
    ("docker_token", "dckr_[po]at_", _URLSAFE + "{20,}"),
    ("artifactory_key", "AKCp|cmVmdGtu", _ALNUM + "{50,}"),
    ("sonar_token", "sq[upa]_", _HEX + "{40,}"),
    ("circleci_token", "CCIP(?:AT|RJ)_", r"\w{40,}"),
    ("buildkite_token", "bkua_", _ALNUM + "{40,}"),
    ("sourcegraph_token", "sgp_", r"\w{40,}"),
    # Clouds and hosting
    ("aws_access_key", "A[KSB]IA|ACCA", "[A-Z0-9]{16}(?![A-Za-z0-9])"),
    ("aws_session_token", "IQoJb3JpZ2lu|F[wQ]oG?[ZD]XIvYXdz", _BASE64 + "{80,}"),
    ("aws_bedrock_key", "ABSK|bedrock-api-key-", _BASE64 + "{60,}"),
    ("google_key", "AIza", _URLSAFE + "{30,}"),
    ("google_secret", "GOCSPX-", _URLSAFE + "{24,}"),
    ("google_token", r"ya29\.(?:[a-z]\.)?|1//0", _DOTTED),
    ("alibaba_key", "LTAI", _ALNUM + r"{12,20}\b"),
    ("tencent_key", "AKID", _ALNUM + r"{32}\b"),
    ("digitalocean_token", "do[opr]_v1_", _HEX + "{40,}"),
    ("heroku_key", "HRKU-", _URLSAFE + "{30,}"),
    ("fly_token", "fo1_|fm[12][ar]?_", r"[\w+/=-]{40,}"),
    ("netlify_token", "nfp_", _ALNUM + "{30,}"),
    ("vercel_token", "vc[aikpr]_", _ALNUM + "{24,}"),
    ("render_key", "rnd_", _ALNUM + "{24,}"),
    ("supabase_key", "sbp_|sb_secret_", _URLSAFE + "{30,}"),
    ("planetscale_token", "pscale_(?:pw|tkn|oauth)_", _DOTTED),
    ("neon_password", "npg_", _ALNUM + "{12,}"),
    ("neon_key", "napi_", _ALNUM + "{48,}"),
    ("databricks_token", "dapi", _HEX + r"{32,}(?:-\d)?"),
    ("pulumi_token", "pul-", _HEX + "{40,}"),
    ("terraform_token", r"atlasv1\.", r"[\w=-]{50,}"),
    ("openshift_token", "sha256~", _URLSAFE + "{43,}"),
    ("cloudflare_key", r"v1\.0-", _HEX + "{24}-" + _HEX + "{100,}"),
    ("yandex_key", "AQVN", _URLSAFE + "{35,}"),
    ("tailscale_key", "tskey-", _URLSAFE + "{20,}"),
    # Secret managers
    ("vault_token", r"hv[sbr]\.", _URLSAFE + "{24,}"),
    ("doppler_token", r"dp\.(?:pt|st|ct|sa|scim|audit)\.", rf"(?:[\w-]{{1,35}}\.)?{_ALNUM}{{40,}}"),
    ("onepassword_token", "ops_eyJ", r"[\w+/=-]{60,}"),
    ("onepassword_key", "A3-", "[A-Z0-9]{6}(?:-[A-Z0-9]{5,11}){4,5}"),
    ("age_key", "AGE-SECRET-KEY-1", "[A-Z0-9]{40,}"),
    # Messages
    ("slack_token", r"xoxe\.xox[bp]-|xox[abcdeoprs]-|xapp-", r"[A-Za-z0-9%-]{20,}"),
    ("sendgrid_key", r"SG\.", rf"{_URLSAFE}{{16,}}\.{_URLSAFE}{{16,}}"),
    ("twilio_key", "SK[0-9a-f]{2}", r"[0-9a-f]{30}\b"),
    ("mailgun_key", "key-[0-9a-f]", r"(?<![-_]key-.)[0-9a-f]{31}\b"),
    ("brevo_key", "xkeysib-|xsmtpsib-", _URLSAFE + "{64,}"),
    ("resend_key", "re_[a-z]*[0-9A-Z]", rf"{_ALNUM}{{0,8}}_{_ALNUM}{{24}}\b"),
    ("facebook_token", "EAA[A-Z]", rf"(?<![+/]....)(?={_ALNUM}*Z[ABCD]){_ALNUM}{{90,}}+(?![+/=])"),
    # Payments
    ("stripe_key", "[sr]k_(?:live|test|prod)_", _ALNUM + "{10,}"),
    ("webhook_secret", "whsec_", _BASE64 + "{24,}"),
    ("square_token", "sq0(?:atp|csp)-", _URLSAFE + "{22,}"),
    ("shopify_token", "shp(?:at|ca|pa|ss)_", _HEX + "{32,}"),
    # Monitoring and work tools
    ("sentry_token", "sntry[su]_", r"[\w+/=]{40,}"),
    ("grafana_token", "glsa_|glc_|eyJrIjoi", r"[\w+/=]{32,}"),
    ("newrelic_key", "NR(?:AK|II|AA)-", _URLSAFE + "{27,}"),
    ("dynatrace_token", r"dt0[cs]01\.", _DOTTED),
    ("posthog_key", "phx_", _ALNUM + "{40,}"),
    ("postman_key", "PMAK-", _URLSAFE + "{50,}"),
    ("linear_key", "lin_(?:api|oauth)_", _ALNUM + "{32,}"),
    ("notion_token", "ntn_", _ALNUM + "{40,}"),
    ("notion_token", "secret_[a-z]*[0-9A-Z]", _ALNUM + "{30,}"),
    ("airtable_token", rf"pat{_ALNUM}{{14}}\.", _HEX + "{64,}"),
    ("dropbox_token", r"sl\.(?:u\.)?[AB]", _URLSAFE + "{120,}"),
    ("prefect_key", "pn[ub]_", _ALNUM + "{36,}"),
    ("figma_token", "figd_", _URLSAFE + "{32,}"),
    ("hubspot_token", "pat-(?:na|eu)[0-9]-", "[0-9a-f-]{36}"),
    ("mapbox_token", r"sk\.eyJ", _DOTTED),
    # Formats
    ("jwt", "eyJ", rf"{_URLSAFE}{{8,}}+\.\.?{_URLSAFE}{{3,}}(?:\.{_URLSAFE}+)*"),
    ("private_key", "LS0tLS1CRUdJTi", rf"\w{{0,16}}(?:UFJJVkFURS|BSSVZBVEUg|QUklWQVRFI){_BASE64}{{40,}}"),
    ("private_key", "b3BlbnNzaC1rZXktdjE", rf"{_BASE64}{{20,}}(?:\s+{_BASE64}{{40,}})*"),
)
