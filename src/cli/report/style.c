/*
 * The page's style sheet, which is also all its behaviour: the URL's fragment selects an item, and
 * radio buttons choose the zoom and the state to pick out.
 */
#include "postgres_fe.h"

#include "cli/report/state.h"
#include "cli/report/style.h"

static const char *const frame_rules =
	":root{--side:min(430px,45vw);--text:#1a2230;--faint:#5d6675;--line:#dde1e7;"
	"--mono:ui-monospace,Menlo,Consolas,'DejaVu Sans Mono',monospace}\n"
	"*{box-sizing:border-box}\n"
	"body{margin:0;height:100vh;display:grid;grid-template:auto minmax(0,1fr)/minmax(0,1fr) "
	"var(--side);font:14px/1.4 system-ui,'Segoe UI','Liberation Sans',sans-serif;"
	"color:var(--text);background:#fff}\n"
	"h1,h2,h3,h4,p,dl,dd,pre{margin:0}\n"
	"a{color:inherit;text-decoration:none}\n"
	"small,.faint,dt{color:var(--faint);font-weight:400}\n"
	"small{font-size:12px;text-transform:none;letter-spacing:0}\n"
	"header{padding:12px 16px;border-bottom:1px solid var(--line);display:flex;flex-wrap:wrap;"
	"gap:8px 16px;align-items:center;overflow-wrap:anywhere}\n"
	"h1{font-size:19px;flex:1 20em}\n"
	"h1 small{margin-left:8px;font-size:13px}\n"
	"header div{display:flex;flex-wrap:wrap;gap:5px}.legend{width:100%}\n"
	"input{position:absolute;opacity:0}\n"
	"label{cursor:pointer}\n"
	".chip{padding:2px 9px;border-radius:12px;font-size:13px;white-space:nowrap;"
	"color:var(--ink,var(--text));background:var(--paper,#fff);"
	"border:1px solid var(--paper,var(--line))}\n"
	".chip.undeployed{border:1px dashed var(--ink)}\n"
	".chip:has(:checked){color:#fff;background:var(--ink,var(--text))}\n"
	".chip:has(:focus-visible){outline:2px solid #175cd3}\n"
	".chip:has(:disabled){opacity:.5;cursor:default}\n"
	".upstream{--way:#175cd3}.downstream{--way:#8a2be2}\n";

static const char *const graph_rules =
	"main{grid-area:2/1;overflow:auto}\n"
	"main>p{padding:24px}\n"
	".sheet{position:relative;min-height:100%;margin:auto;padding-top:34px;"
	"width:clamp(var(--width)*.88px,100%,var(--width)*1.2px)}\n"
	"body:has(#zoom-small:checked) .sheet{width:calc(var(--width)*.6px)}\n"
	"body:has(#zoom-overview:checked) .sheet{"
	"width:min(100%,var(--width)*1.2px,(100vh - 130px)*var(--width)/var(--height))}\n"
	".canvas{position:relative}\n"
	".bands{position:absolute;inset:0;display:flex}\n"
	".band{background:#fbfcfd}.band:nth-child(odd){background:#f3f5f8}\n"
	".band h2{position:sticky;top:0;z-index:1;height:34px;background:inherit;font-size:13px;"
	"line-height:33px;border-bottom:1px solid var(--line);white-space:nowrap;overflow:clip}\n"
	".band span{position:sticky;left:0;display:inline-block;padding:0 min(24px,12%)}\n"
	".graph{display:block;width:100%}\n"
	".edges{fill:none;stroke:#9aa4b2;stroke-width:1.2}\n"
	".edges.many{stroke:#bcc4cf;stroke-width:1}\n"
	".canvas:has(:target) .edges{stroke:#b6bec9}.canvas:has(:target) .many{stroke:#dfe3e9}\n"
	".box{fill:var(--paper);stroke:var(--ink);stroke-opacity:.55}\n"
	".undeployed .box{stroke-dasharray:4 3}\n"
	".failed .box,.node:hover .box{stroke-width:2;stroke-opacity:1}\n"
	"body:has(#zoom-overview:checked) .failed .box{vector-effect:non-scaling-stroke}\n"
	".label{font:13px var(--mono);fill:var(--text);white-space:pre}\n"
	".mark{font-size:13px;font-weight:700;fill:var(--ink);text-anchor:middle}\n"
	".caption{font-size:11.5px;fill:var(--ink)}\n"
	".stay{position:fixed;top:0;left:0}\n"
	".go{position:absolute;height:1px;scroll-margin:42vh 22vw;pointer-events:none}\n"
	".selection,.panel{display:none}\n"
	":target~.selection,:target~.panel{display:block}\n"
	".selection{position:absolute;inset:0;width:100%;pointer-events:none;fill:none;stroke-width:2}\n"
	"body:has(#zoom-overview:checked) .selection{stroke-width:max(2px,var(--height)*.002px)}\n"
	".selection *{stroke:var(--way)}\n"
	".selection .selected{stroke:var(--text);stroke-width:3;vector-effect:non-scaling-stroke}\n";

static const char *const side_rules =
	"nav,.panel{position:fixed;inset:0 0 0 auto;width:var(--side);padding:14px 20px 24px;"
	"overflow:auto;overflow-wrap:anywhere;background:#fff;border-left:1px solid var(--line)}\n"
	".panel{z-index:2}\n"
	"body:has(.canvas :target) nav{visibility:hidden}\n"
	"h3,summary{margin:16px 0 6px;font-size:12px;font-weight:700;letter-spacing:.05em}\n"
	"h3{text-transform:uppercase;color:var(--way,inherit)}\n"
	"summary{cursor:pointer;font-size:14px;letter-spacing:0}\n"
	".link{display:flex;gap:6px;padding:2px 6px;border-radius:5px;font:12.5px/18px var(--mono)}\n"
	".link b{flex:none;width:18px;height:18px;border-radius:4px;text-align:center;"
	"color:var(--ink);background:var(--paper)}\n"
	".link:hover{background:#eef1f5}\n"
	".links{display:flex;flex-wrap:wrap;max-height:134px;overflow:auto;margin:0 -6px}\n"
	".failures p{margin:0 0 6px 30px;font-size:13px;color:#b42318;max-height:2.8em;overflow:hidden}\n"
	".panel h2{font:700 17px/26px var(--mono);margin-bottom:8px}\n"
	".close{float:right;width:26px;line-height:26px;text-align:center;border-radius:5px;"
	"background:#eef1f5}\n"
	".panel>p+p,dl:not(:empty){margin-top:10px}\n"
	".comment,.error p{white-space:pre-wrap}\n"
	".note{font-style:italic}\n"
	"dl{display:grid;grid-template-columns:104px minmax(0,1fr);gap:2px 8px;font-size:13px}\n"
	".error{padding:8px 10px;border-left:3px solid #b42318;background:#fef1f0;font-size:13px;"
	"max-height:16em;overflow:auto}\n"
	".error .message{color:#b42318;font-weight:600}\n"
	".error.past{border-color:var(--line);background:#f6f7f9}.past .message{color:inherit}\n"
	"h4{margin:10px 0 4px;font-size:13px}\n"
	"pre,code,td{font:12px/1.45 var(--mono)}\n"
	"pre{padding:8px 10px;border-radius:6px;background:#f3f5f8;white-space:pre-wrap;tab-size:4}\n"
	"table{width:100%;border-collapse:collapse;table-layout:fixed}\n"
	"td{padding:3px 0;border-top:1px solid #eef1f5;vertical-align:top}\n"
	"td+td,code{color:var(--faint)}td+td{padding-left:8px}\n"
	".expectation{margin-bottom:8px}\n"
	".expectation p{display:flex;gap:8px;align-items:baseline}.expectation span{flex:1}\n"
	".rate{height:5px;margin:2px 0;background:#e5483a}.rate div{height:100%;background:#3aa76d}\n";

static const char *const chart_rules =
	"[data-method]{--method:#7b8594}\n"
	"[data-method=incremental]{--method:#1a9c8c}[data-method=partial]{--method:#8f6ad8}\n"
	"[data-method=append]{--method:#3d7fe0}[data-method=apply_changes]{--method:#27468f}\n"
	"[data-method=full]{--method:#e59a24}[data-method=failed]{--method:#b42318}\n"
	".chart{display:block;font-size:11.5px;fill:var(--faint)}\n"
	".chart path{stroke:var(--line)}\n"
	".chart g{fill:var(--method);text-anchor:middle;font-size:14px;font-weight:700}\n"
	".reach{opacity:0}.chart g:hover .reach{opacity:.12}\n"
	".key{display:flex;flex-wrap:wrap;gap:0 10px;font-size:12px}.key small{margin-left:auto}\n"
	".key span::before{content:'■ ';color:var(--method)}\n"
	".key [data-method=failed]::before{content:'✕ '}\n";

/* Choosing a state dims the other boxes, and leaves only its own items in the list. */
static void
write_state_rules(StringInfo out, const StateLook *look)
{
	const char *chosen = psprintf("body:has(#show-%s:checked)", look->class);

	appendStringInfo(out, ".%s{--ink:%s;--paper:%s}\n", look->class, look->ink, look->paper);
	appendStringInfo(out, "%s .node:not(.%s){opacity:.25}\n", chosen, look->class);
	appendStringInfo(out, "%s nav :is(.link:not(.%s),details:not(:has(.%s))){display:none}\n",
					 chosen, look->class, look->class);
}

void
style_write(StringInfo out)
{
	appendStringInfo(out, "<style>\n%s%s%s%s", frame_rules, graph_rules, side_rules, chart_rules);
	for (int state = 0; state < STATE_COUNT; state++)
		write_state_rules(out, &state_looks[state]);
	appendStringInfoString(out, "</style>\n");
}
