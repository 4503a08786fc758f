"""Templates for the files of a new index."""

from backstory.core.text import strip_control_characters
from backstory.index.formats import manifest, tag_dictionary
from backstory.index.formats.paths import CODE_FILE, META_FILE
from backstory.index.formats.section_headers import PORTABLE_ROOT
from backstory.index.formats.volume import TableVolume, Volume

CODE_TEMPLATE = f"{Volume.marker}\n\n==={PORTABLE_ROOT}/===\n"
DATABASE_TEMPLATE = f"{TableVolume.marker}\n"

_IMPORTANCE = "#C Importance: 9-vital 8-critical 7-high 6-raised 5-normal 4-modest 3-minor 2-slight 1-trivial"
_SCALE = "#E Scale: L-large>400 M-medium200-400 S-small100-200 T-tiny<100"
_MODULES = (
    "G-cross-domain U-interaction B-business I-identity M-messaging S-security C-config O-observability "
    "R-reliability P-performance W-workflow A-analytics H-hardware L-localisation V-build Q-quality E-plugins"
)
_IMPORTANCE_ZH = "#C重要度：9-命脉 8-关键 7-高 6-较高 5-一般 4-较低 3-低 2-很低 1-琐碎"
_SCALE_ZH = "#E规模：L-大>400 M-中200-400 S-小100-200 T-微<100"
_MODULES_ZH = (
    "G-跨领域 U-用户交互 B-核心业务 I-身份 M-消息 S-安全 C-配置 O-可观测 R-可靠性 P-性能 W-工作流 A-分析 "
    "H-硬件 L-本地化 V-构建 Q-质量 E-插件"
)

DEFAULT_DICTIONARIES = {
    "en-US": {
        "code": [
            "#A Layer: C-shared E-entry A-orchestration D-domain K-algorithm M-middleware P-persistence "
            "I-integration R-runtime L-library F-configuration O-operations T-tests S-docs X-tooling Z-other",
            f"#B Module: {_MODULES} D-data N-network Z-other",
            _IMPORTANCE,
            _SCALE,
        ],
        "database": [
            "#A Layer: E-entity T-transaction R-mapping M-detail C-reference S-state H-history L-log Q-queue "
            "A-aggregate K-key-value B-blob Z-other",
            f"#B Module: {_MODULES} T-tenant F-finance K-content N-integration Z-other",
            _IMPORTANCE,
            _SCALE,
        ],
    },
    "zh-CN": {
        "code": [
            "#A层级：C-共享基础 E-入口 A-编排 D-领域逻辑 K-算法 M-中间件 P-持久化 I-集成 R-运行时 L-库 "
            "F-配置 O-运维 T-测试 S-文档 X-开发工具 Z-其他",
            f"#B模块：{_MODULES_ZH} D-数据 N-网络 Z-其他",
            _IMPORTANCE_ZH,
            _SCALE_ZH,
        ],
        "database": [
            "#A层级：E-实体 T-事务 R-映射 M-明细 C-参照 S-状态 H-历史 L-日志 Q-队列 A-汇总 K-键值 B-大对象 "
            "Z-其他",
            f"#B模块：{_MODULES_ZH} T-租户 F-财务 K-内容 N-外部集成 Z-其他",
            _IMPORTANCE_ZH,
            _SCALE_ZH,
        ],
    },
}


def render_manifest(locale: str, project: str) -> str:
    lines = [
        manifest.MANIFEST_MARKER,
        manifest.FORMAT_LINE,
        f"#Locale: {locale}",
        f"#Project: {' '.join(strip_control_characters(project).split())}",
    ]
    text = "\n".join([*lines, "#Global-Invariants: -", ""])
    return manifest.declare_volume(manifest.declare_volume(text, META_FILE), CODE_FILE)


def render_meta(locale: str, code_dictionary: list[str] | None = None) -> str:
    """`code_dictionary` replaces the default code dictionary."""
    defaults = DEFAULT_DICTIONARIES[locale]
    lines = [
        tag_dictionary.META_MARKER,
        *tag_dictionary.PROTOCOL_LINES,
        "#S quota: C9-8≤600 C7-4≤200 C3-1≤50",
    ]
    lines += [
        tag_dictionary.DICTIONARY_HEADINGS["code"],
        *(code_dictionary or defaults["code"]),
        tag_dictionary.DICTIONARY_HEADINGS["database"],
        *defaults["database"],
    ]
    return "\n".join([*lines, ""])
