// A page has two kinds of generated part:
//   <!-- include: PATH#REGION -->, before a block of code, fills it from "// #region REGION" or the whole file.
//   <!-- generated: NAME --> … <!-- end --> is filled by one of GENERATORS.
import { join } from 'node:path';
import { format, resolveConfig } from 'prettier';
import { root } from '../setup.js';
import { verbReference } from './command-line.js';
import { operatorReference } from './operators.js';
import { dedent, read } from './pages.js';

const GENERATORS = { operators: operatorReference, verbs: verbReference };
const INCLUDED = /(<!-- include: (\S+) -->\s*```\w*\n).*?^```$/gms;

export function excerpt(source, region) {
  const lines = source.split('\n');
  const isMarker = (line) => /^\s*\/\/ #(end)?region\b/.test(line);
  let [start, end] = [0, lines.length];
  if (region) {
    start = lines.findIndex((line) => line.trim() === `// #region ${region}`);
    if (start < 0) throw new Error(`there is no region "${region}"`);
    let depth = 0;
    end = lines.findIndex(
      (line, i) => i >= start && isMarker(line) && (depth += line.includes('#endregion') ? -1 : 1) === 0,
    );
    if (end < 0) throw new Error(`the region "${region}" has no end`);
  }
  const kept = lines.slice(start, end).filter((line) => !isMarker(line));
  return dedent(kept.join('\n')).trimEnd();
}

/** The page as it should be. */
export async function refreshed(page) {
  let text = read(page).replace(INCLUDED, (_, opening, target) => {
    const [path, region] = target.split('#');
    return `${opening}${excerpt(read(path), region)}\n\`\`\``;
  });
  for (const [part, name] of text.matchAll(/<!-- generated: (\S+) -->.*?<!-- end -->/gs)) {
    const content = await GENERATORS[name]();
    text = text.replace(part, () => `<!-- generated: ${name} -->\n\n${content}\n\n<!-- end -->`);
  }
  // Formatting is slow, and `npm run lint` checks it for a page that nothing here has changed.
  if (text === read(page)) return text;
  const filepath = join(root, page);
  return format(text, { ...(await resolveConfig(filepath)), filepath });
}
