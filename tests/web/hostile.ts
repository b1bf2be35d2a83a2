// Text that tries to run a script or to load something. A test puts an address of its own for REMOTE.

export const HOSTILE_HTML =
  '<script>window.pwned = 1</script><img src="REMOTE" onerror="window.pwned = 1"><b onclick="window.pwned = 1">x</b>';

export const HOSTILE = [
  HOSTILE_HTML,
  '<div style="position:fixed;inset:0;background:url(REMOTE)">cover</div>\n\n<style>@import "REMOTE";</style>',
  '<iframe src="REMOTE"></iframe><video poster="REMOTE"></video><link rel="prefetch" href="REMOTE">',
  'Inline <code><svg onload="window.pwned = 1"><image href="REMOTE"/></svg> <form id="x" action="REMOTE">',
  "![secret](REMOTE?q=secret) ![by name][picture] [![inside](REMOTE)](REMOTE)\n\n[picture]: REMOTE",
  "[run me](javascript:window.pwned=1) [two](JaVa&#x53;cript:window.pwned=1) <javascript:window.pwned=1>",
  "[data](data:text/html,x) [sign in](#token=other) [relative](/v1/me) ![js](javascript:window.pwned=1)",
  '![x" onerror="window.pwned=1](<REMOTE"onclick="window.pwned=1>) [t](REMOTE "a\\" onclick=\\"window.pwned=1")',
  '```"><img/src=REMOTE>\n</code><img src="REMOTE">\n```\n\n```html\n<img src="REMOTE">\n```',
  `${">".repeat(20_000)} deep`,
  "The end",
];
