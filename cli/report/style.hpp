#pragma once

namespace xferplan::cli::report {

/// The classes c0 to c5 are in the order of Colour.
inline constexpr const char* kChartStyle = R"(
:root { color-scheme: light dark; --paper: #fff; --ink: #1f2328; --faint: #59636e; --rule: #dde2e7;
  --c0: #0969da; --c1: #d96b00; --c2: #1a8a4a; --c3: #9a55e0; --c4: #d1244f; --c5: #7d8690;
  font-family: system-ui, -apple-system, "Segoe UI", Helvetica, Arial, sans-serif; }
@media (prefers-color-scheme: dark) {
  :root { --paper: #0d1117; --ink: #e6edf3; --faint: #9aa4af; --rule: #2b323b;
    --c0: #4c9aff; --c1: #f0983e; --c2: #3fb96b; --c3: #bc8cff; --c4: #ff6b8b; --c5: #8b949e; }
}
.c0 { color: var(--c0); } .c1 { color: var(--c1); } .c2 { color: var(--c2); }
.c3 { color: var(--c3); } .c4 { color: var(--c4); } .c5 { color: var(--c5); }
text { fill: var(--faint); font-size: 12px; }
.heading, .title, .key, .value { fill: var(--ink); }
.heading { font-size: 17px; font-weight: 600; }
.title { font-size: 14px; font-weight: 600; }
.value { font-size: 10.5px; pointer-events: none; }
.middle, .value { text-anchor: middle; }
.end { text-anchor: end; }
.paper { fill: var(--paper); stroke: var(--rule); }
.rule { stroke: var(--rule); }
.line { fill: none; stroke: currentColor; stroke-width: 2; stroke-linejoin: round; }
.dashed { stroke-dasharray: 5 4; stroke-width: 1.5; }
.dot { fill: currentColor; stroke: var(--paper); stroke-width: 0.8; }
.cell { fill: currentColor; }
.outlined { stroke: var(--ink); stroke-width: 2; }
)";

inline constexpr const char* kPageStyle = R"(
body { background: var(--paper); color: var(--ink); line-height: 1.5; max-width: 68rem; margin: 0 auto;
  padding: 1rem 1rem 3rem; overflow-wrap: break-word; }
h2 { border-top: 1px solid var(--rule); margin: 2rem 0 0.3rem; padding-top: 1rem; font-size: 1.3rem; }
h3 { margin: 0.5rem 0; font-size: 1.05rem; }
p { color: var(--faint); margin: 0.3rem 0 1rem; max-width: 50rem; }
.pair { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(24rem, 100%), 1fr));
  gap: 1.2rem 2rem; margin-bottom: 1.2rem; }
header.pair { grid-template-columns: repeat(auto-fit, minmax(min(24rem, 100%), 1fr)); }
.pair > * { min-width: 0; }
svg { width: 100%; height: auto; }
.scroll { overflow-x: auto; margin: 0.8rem 0; }
table { border-collapse: collapse; width: 100%; font-size: 0.88rem; font-variant-numeric: tabular-nums; }
th, td { border-bottom: 1px solid var(--rule); padding: 0.25rem 0 0.25rem 0.7rem; text-align: right;
  white-space: nowrap; }
th { color: var(--faint); font-weight: 500; }
tr > :first-child { padding-left: 0; text-align: left; white-space: normal; min-width: 7rem; }
@media (max-width: 30rem) { body { font-size: 0.9rem; } table { font-size: 0.75rem; } }
)";

}  // namespace xferplan::cli::report
