import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import { codeOf, FreshetError, messageOf } from '../platform/errors.js';
import { PACKAGE_ROOT } from '../platform/installation.js';
import { decodeUnicode } from '../platform/text.js';
import { describeIssues } from '../api/declaration.js';

const TEMPLATE = join(PACKAGE_ROOT, 'templates', 'project');
const MANIFEST = 'package.json';
const SCRIPTS = { start: 'freshet run topology.ts', test: 'vitest run', typecheck: 'tsc' };
const DEV_TOOLS = ['@types/node', 'typescript', 'vitest'];
/** `npm init` writes this in place of a test. */
const NO_TEST = 'echo "Error: no test specified" && exit 1';

const section = z.record(z.string(), z.string()).optional();
const manifestSchema = z.object({ scripts: section, dependencies: section, devDependencies: section });

type Manifest = z.output<typeof manifestSchema>;
type FileOutcome = 'created' | 'extended' | 'kept';

/** Makes a project from the template, and overwrites nothing. Returns what became of each file. */
export function initProject(dir: string): Record<string, FileOutcome> {
  mkdirSync(dir, { recursive: true });
  const files: Record<string, FileOutcome> = { [MANIFEST]: completeManifest(join(dir, MANIFEST)) };
  for (const template of readdirSync(TEMPLATE).sort()) {
    // A leading underscore hides a file from the tools that would act on it here, such as npm on .gitignore.
    const name = template.replace(/^_/, '');
    files[name] = create(join(dir, name), readFileSync(join(TEMPLATE, template)));
  }
  return files;
}

function create(path: string, content: string | Uint8Array): FileOutcome {
  try {
    writeFileSync(path, content, { flag: 'wx' });
    return 'created';
  } catch (error) {
    if (codeOf(error) === 'EEXIST') return 'kept';
    throw error;
  }
}

/** Installing Freshet has usually made a package.json already. That file gains only what it lacks. */
function completeManifest(path: string): FileOutcome {
  if (!existsSync(path))
    return create(path, format(completed({ private: true, type: 'module' } as Manifest)));
  const { manifest, indent } = readManifest(path);
  const text = format(completed(manifest), indent);
  if (text === format(manifest, indent)) return 'kept';
  writeFileSync(path, text);
  return 'extended';
}

function completed(manifest: Manifest): Manifest {
  const own = readManifest(join(PACKAGE_ROOT, MANIFEST)).manifest;
  // The path of this installation, since a registry may hold another package of the same name.
  const versions = { ...own.dependencies, ...own.devDependencies, freshet: `file:${PACKAGE_ROOT}` };
  const listed = { ...manifest.dependencies, ...manifest.devDependencies };
  const missing = (names: string[]) =>
    Object.fromEntries(Object.entries(versions).filter(([name]) => names.includes(name) && !listed[name]));
  const scripts = { ...manifest.scripts };
  for (const [name, script] of Object.entries(SCRIPTS)) {
    if ((scripts[name] ?? NO_TEST) === NO_TEST) scripts[name] = script;
  }
  return {
    ...manifest,
    scripts,
    dependencies: { ...manifest.dependencies, ...missing(['freshet', 'rxjs']) },
    devDependencies: { ...manifest.devDependencies, ...missing(DEV_TOOLS) },
  };
}

function readManifest(path: string): { manifest: Manifest; indent?: string } {
  try {
    const text = decodeUnicode(readFileSync(path));
    const manifest: unknown = JSON.parse(text);
    const { error } = manifestSchema.safeParse(manifest);
    if (error) throw new Error(describeIssues(error));
    return { manifest: manifest as Manifest, indent: /^[ \t]+(?=")/m.exec(text)?.[0] };
  } catch (error) {
    throw new FreshetError(`${path}: ${messageOf(error)}`);
  }
}

const format = (manifest: Manifest, indent = '  '): string => `${JSON.stringify(manifest, null, indent)}\n`;
