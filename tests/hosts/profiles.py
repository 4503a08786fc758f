"""How to run each agent program headless against the scripted model."""

import json
from dataclasses import dataclass, field

HOME, PROJECT, URL = "/home/dev", "/home/dev/shop", "http://127.0.0.1:8399"
CHAT_URL, MODEL = f"{URL}/v1", "mock-model"


@dataclass(frozen=True)
class HostProfile:
    """`command` precedes the prompt; its flags replace the interactive trust dialogs."""

    command: list[str]
    environment: dict[str, str]
    config_files: dict[str, str] = field(default_factory=dict)
    login_command: list[str] = field(default_factory=list)


def _disable_features(prefix: str) -> dict[str, str]:
    features = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS", "SHARE")
    return {f"{prefix}_DISABLE_{feature}": "1" for feature in features}


_CODEX_CONFIG = f"""model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
[model_providers.mock]
name = "mock"
base_url = "{URL}/v1"
env_key = "MOCK_API_KEY"
wire_api = "responses"
[projects."{PROJECT}"]
trust_level = "trusted"
"""
_KIMI_CONFIG = f"""default_model = "mock"
telemetry = false
[providers.mock]
type = "openai"
base_url = "{CHAT_URL}"
api_key = "dummy"
[models.mock]
provider = "mock"
model = "{MODEL}"
max_context_size = 200000
"""
_CONTINUE_CONFIG = f"""name: mock
version: 1.0.0
schema: v1
models:
  - name: mock
    provider: openai
    model: {MODEL}
    apiBase: {CHAT_URL}
    apiKey: dummy
    roles: [chat]
    capabilities: [tool_use]
"""
_OFFLINE_SETTINGS = {
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
}
_GEMINI_SETTINGS = _OFFLINE_SETTINGS | {"security": {"auth": {"selectedType": "gemini-api-key"}}}
_QWEN_SETTINGS = _OFFLINE_SETTINGS | {"security": {"auth": {"selectedType": "openai"}}}
_OPENCODE_SETTINGS = {
    "model": "anthropic/claude-sonnet-5-5",
    "autoupdate": False,
    "share": "disabled",
    "provider": {"anthropic": {"options": {"baseURL": CHAT_URL, "apiKey": "dummy"}}},
}
_KILO_PROVIDER = {
    "npm": "@ai-sdk/openai-compatible",
    "models": {MODEL: {}},
    "options": {"baseURL": CHAT_URL, "apiKey": "dummy"},
}
_KILO_SETTINGS = _OPENCODE_SETTINGS | {
    "model": f"mock/{MODEL}",
    "enabled_providers": ["mock"],
    "provider": {"mock": _KILO_PROVIDER},
}
_PI_PROVIDER = {
    "baseUrl": CHAT_URL,
    "api": "openai-completions",
    "apiKey": "dummy",
    "models": [{"id": MODEL}],
}
_CRUSH_MODEL = {"id": MODEL, "name": MODEL, "context_window": 200_000, "default_max_tokens": 4096}
_CRUSH_SETTINGS = {
    "models": {size: {"provider": "mock", "model": MODEL} for size in ("large", "small")},
    "providers": {
        "mock": {"type": "openai-compat", "base_url": CHAT_URL, "api_key": "dummy", "models": [_CRUSH_MODEL]}
    },
}

PROFILES = {
    "claude": HostProfile(
        ["claude", "--allowedTools", "Bash,Read,Edit,Write,mcp__backstory", "-p"],
        {
            "ANTHROPIC_BASE_URL": URL,
            "ANTHROPIC_API_KEY": "dummy",
            "DISABLE_AUTOUPDATER": "1",
            "DISABLE_TELEMETRY": "1",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        },
    ),
    "codex": HostProfile(
        ["codex", "exec", "--dangerously-bypass-hook-trust", "-s", "danger-full-access"],
        {"MOCK_API_KEY": "dummy"},
        {".codex/config.toml": _CODEX_CONFIG},
    ),
    "gemini": HostProfile(
        ["gemini", "--yolo", "-m", "gemini-3.1-pro-preview", "-p"],
        {"GOOGLE_GEMINI_BASE_URL": URL, "GEMINI_API_KEY": "dummy"},
        {
            ".gemini/settings.json": json.dumps(_GEMINI_SETTINGS),
            ".gemini/trustedFolders.json": json.dumps({HOME: "TRUST_FOLDER"}),
        },
    ),
    "opencode": HostProfile(
        ["opencode", "run"],
        _disable_features("OPENCODE"),
        {".config/opencode/opencode.json": json.dumps(_OPENCODE_SETTINGS)},
    ),
    "opencode2": HostProfile(
        ["opencode2", "run", "-m", "anthropic/claude-sonnet-4-6"], _disable_features("OPENCODE")
    ),
    "copilot": HostProfile(
        ["copilot", "--allow-all-tools", "-p"],
        {
            "COPILOT_OFFLINE": "true",
            "COPILOT_AUTO_UPDATE": "false",
            "COPILOT_PROVIDER_BASE_URL": CHAT_URL,
            "COPILOT_MODEL": MODEL,
        },
    ),
    "pi": HostProfile(
        ["pi", "--provider", "mock", "--model", MODEL, "-p"],
        {"PI_OFFLINE": "1", "PI_TELEMETRY": "0"},
        {".pi/agent/models.json": json.dumps({"providers": {"mock": _PI_PROVIDER}})},
    ),
    "qwen": HostProfile(
        ["qwen", "--yolo", "-p"],
        {"OPENAI_BASE_URL": CHAT_URL, "OPENAI_API_KEY": "dummy", "OPENAI_MODEL": MODEL},
        {".qwen/settings.json": json.dumps(_QWEN_SETTINGS)},
    ),
    "cline": HostProfile(
        ["cline", "--act", "--auto-approve", "true"],
        {"CLINE_NO_AUTO_UPDATE": "1"},
        {
            ".cline/data/settings/global-settings.json": json.dumps(
                {"telemetryOptOut": True, "autoUpdateEnabled": False}
            )
        },
        ["cline", "auth", "-p", "openai-compatible", "-k", "dummy", "-m", MODEL, "-b", CHAT_URL],
    ),
    "kilo": HostProfile(
        ["kilo", "run", "--auto"],
        _disable_features("KILO") | {"KILO_TELEMETRY_LEVEL": "off"},
        {".config/kilo/kilo.json": json.dumps(_KILO_SETTINGS)},
    ),
    "kimi": HostProfile(
        ["kimi", "-p"],
        {"KIMI_CODE_NO_AUTO_UPDATE": "1", "KIMI_DISABLE_TELEMETRY": "1"},
        {".kimi-code/config.toml": _KIMI_CONFIG},
    ),
    "continue": HostProfile(
        ["cn", "--config", f"{HOME}/.continue/config.yaml", "--auto", "-p"],
        {
            "CONTINUE_CLI_ENABLE_TELEMETRY": "0",
            "CONTINUE_METRICS_ENABLED": "0",
            "CONTINUE_CLI_AUTO_UPDATED": "1",
        },
        {".continue/config.yaml": _CONTINUE_CONFIG},
    ),
    "crush": HostProfile(
        ["crush", "run", "--quiet"],
        {"CRUSH_DISABLE_METRICS": "1", "CRUSH_DISABLE_PROVIDER_AUTO_UPDATE": "1"},
        {".config/crush/crush.json": json.dumps(_CRUSH_SETTINGS)},
    ),
}
