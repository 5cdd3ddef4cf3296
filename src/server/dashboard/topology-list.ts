// The page at the root of a server.
import type { Reply } from '../http/reply.js';
import { jobNameOf, type JobSummary } from '../job/status.js';
import { whyUnhealthy } from './page/readiness.js';

const REFRESH_S = 5;

const escaped = (text: string): string => text.replace(/[&<>"']/g, (char) => `&#${char.charCodeAt(0)};`);

function row(summary: JobSummary): string {
  const [topology, { version, state, health }] = [jobNameOf(summary), summary];
  const link = `<a href="topologies/${encodeURIComponent(topology)}/">${escaped(topology)}</a>`;
  const why = health.state === 'ok' ? '' : `: ${escaped(whyUnhealthy({ health }))}`;
  const condition = state === 'stopped' ? '' : health.state + why;
  return `<tr><td>${[link, version ?? '', state, condition].join('</td><td>')}</td></tr>`;
}

export function topologyList(jobs: JobSummary[]): Reply {
  const heading = '<tr><th>Topology</th><th>Version</th><th>State</th><th>Health</th></tr>';
  const list =
    jobs.length > 0
      ? `<table>${heading}${jobs.map(row).join('')}</table>`
      : '<p>There is no topology yet. Add one with <code>freshet deploy FILE</code>.</p>';
  const body = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="refresh" content="${REFRESH_S}">
<title>Freshet</title>
<link rel="icon" href="assets/icon.svg">
<link rel="stylesheet" href="assets/page.css">
<link rel="stylesheet" href="assets/panels.css">
<header class="top"><h1>Topologies</h1></header>
<main><section class="card">${list}</section></main>
</html>
`;
  const policy =
    "default-src 'none'; style-src 'self'; img-src 'self'; base-uri 'none'; frame-ancestors 'none'";
  return {
    code: 200,
    type: 'text/html; charset=utf-8',
    body,
    headers: { 'content-security-policy': policy },
  };
}
