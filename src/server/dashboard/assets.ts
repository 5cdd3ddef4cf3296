// The page's files. They are read for each request, so that a run holds none of them in memory.
import { createHash } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { basename, dirname, extname, join } from 'node:path';
import { codeOf } from '../../platform/errors.js';
import { PACKAGE_ROOT } from '../../platform/installation.js';
import type { Reply } from '../http/reply.js';

const PAGE_FOLDER = join(PACKAGE_ROOT, 'dist/src/server/dashboard/page');
const OWN_FILE = /^\/assets\/([a-z-]+\.(?:js|css|svg))$/;

/** How the command line is started: in a project that has installed Freshet, or in a clone. */
const COMMAND = basename(dirname(PACKAGE_ROOT)) === 'node_modules' ? 'npx freshet' : 'npm start -s --';

const LIBRARY_FILES = new Map<string, [library: string, file: string]>([
  ['/assets/lib/dagre.js', ['@dagrejs/dagre', 'dist/dagre.esm.js']],
  ['/assets/lib/uplot.js', ['uplot', 'dist/uPlot.esm.js']],
  ['/assets/lib/uplot.css', ['uplot', 'dist/uPlot.min.css']],
]);

const TYPES: Record<string, string> = {
  '.css': 'text/css; charset=utf-8',
  '.js': 'text/javascript; charset=utf-8',
  '.svg': 'image/svg+xml',
};

export async function asset(path: string): Promise<Reply | undefined> {
  const file = fileFor(path);
  if (!file) return undefined;
  try {
    return { code: 200, type: TYPES[extname(file)]!, body: await readFile(file) };
  } catch (error) {
    if (codeOf(error) === 'ENOENT' || codeOf(error) === 'ENAMETOOLONG') return undefined;
    throw error;
  }
}

function fileFor(path: string): string | undefined {
  const own = OWN_FILE.exec(path)?.[1];
  if (own) return join(PAGE_FOLDER, own);
  const [library, file] = LIBRARY_FILES.get(path) ?? [];
  if (!library || !file) return undefined;
  return join(dirname(createRequire(import.meta.url).resolve(`${library}/package.json`)), file);
}

export async function page(file: 'index.html' | 'topologies.html'): Promise<Reply> {
  // A browser hashes a script with its line ends as LF, whatever the checkout made of them.
  const body = (await readFile(join(PAGE_FOLDER, file), 'utf8')).replaceAll('\r\n', '\n');
  // An import map can only be inline.
  const importMap = /<script type="importmap">(.*?)<\/script>/s.exec(body)?.[1] ?? '';
  const policy = [
    "default-src 'none'",
    `script-src 'self' 'sha256-${createHash('sha256').update(importMap).digest('base64')}'`,
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    // Makes it an error for any script to turn a string into HTML.
    "require-trusted-types-for 'script'",
  ].join('; ');
  return {
    code: 200,
    type: 'text/html; charset=utf-8',
    body: body.replace('{command}', COMMAND),
    headers: { 'content-security-policy': policy },
  };
}
