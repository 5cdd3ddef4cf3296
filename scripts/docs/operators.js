// The operator reference, from the declarations of the parts that 'freshet/operators' exports.
import { z } from 'zod';
import { code, sentence, table } from './markdown.js';
import { read } from './pages.js';

/** The folders of operators/, in the page's order. */
const GROUPS = {
  mqtt: 'MQTT',
  sources: 'Other sources',
  parse: 'Parsing',
  filters: 'Cleaning',
  windows: 'Windows',
  alerts: 'Alerts',
  statistics: 'Statistics',
  signal: 'Signals',
  learning: 'Learning',
  media: 'Charts, images and sealing',
  stores: 'Stores',
  sinks: 'Sinks',
};

async function exportedParts() {
  const parts = [];
  for (const [, path, folder] of read('operators/index.ts').matchAll(/from '\.\/((\w+)\/.+)'/g)) {
    const module = await import(/* @vite-ignore */ `../../dist/operators/${path}`);
    const { declaration } = module;
    if (!declaration) continue;
    if (!GROUPS[folder]) throw new Error(`add operators/${folder} to GROUPS`);
    parts.push({ ...declaration, folder, create: module[declaration.name] });
  }
  return parts.sort((a, b) => (a.name < b.name ? -1 : 1));
}

const literal = (value) => code(JSON.stringify(value).replaceAll('","', '", "').replaceAll('"', "'"));

function rangeOf({ minimum, exclusiveMinimum, maximum, exclusiveMaximum }) {
  const isLimit = (bound) => bound !== undefined && Math.abs(bound) !== Number.MAX_SAFE_INTEGER;
  return Object.entries({ '≥': minimum, '>': exclusiveMinimum, '≤': maximum, '<': exclusiveMaximum })
    .filter(([, bound]) => isLimit(bound))
    .map(([sign, bound]) => ` ${sign} ${bound.toLocaleString('en-US', { maximumFractionDigits: 20 })}`)
    .join(' and');
}

function typeOf(schema) {
  if (schema.anyOf) return [...new Set(schema.anyOf.map(typeOf))].join(' or ');
  if (schema.enum || 'const' in schema) return (schema.enum ?? [schema.const]).map(literal).join(', ');
  if (schema.prefixItems) return `[${schema.prefixItems.map(typeOf).join(', ')}]`;
  if (schema.type === 'array') return `list of ${typeOf(schema.items)}`;
  if (schema.properties) return code(`{ ${Object.keys(schema.properties).join(', ')} }`);
  if (schema.type === 'object') return `${typeOf(schema.additionalProperties)}, by name`;
  // JSON Schema has no word for a function or for bytes, so the option's description says which.
  return schema.type ? schema.type + rangeOf(schema) : 'as described';
}

function optionsOf({ options }) {
  const { properties, required = [] } = z.toJSONSchema(options, { io: 'input', unrepresentable: 'any' });
  const defaultOf = (name) => options.shape[name].safeParse(undefined).data;
  const rows = Object.entries(properties).map(([name, schema]) => [
    code(name),
    typeOf(schema),
    required.includes(name) ? 'Required' : defaultOf(name) === undefined ? '' : literal(defaultOf(name)),
    sentence(schema.description),
  ]);
  return rows.length > 0 ? table(['Option', 'Type', 'Default', 'Meaning'], rows) : 'It has no options.';
}

function sectionOf(part) {
  const names = Object.keys(part.create().implementations ?? {});
  const choice = names.length > 1 ? ` Implementations: ${names.map(code).join(', ')}.` : '';
  return `### ${part.name}\n\n${part.summary}${choice}\n\n${optionsOf(part)}`;
}

export async function operatorReference() {
  const parts = await exportedParts();
  const groups = Object.entries(GROUPS).map(([folder, title]) => ({
    title,
    members: parts.filter((part) => part.folder === folder),
  }));
  const link = ({ name }) => `[${code(name)}](#${name.toLowerCase()})`;
  const index = groups.map(({ title, members }) => [title, members.map(link).join(', ')]);
  const sections = groups.flatMap(({ title, members }) => [`## ${title}`, ...members.map(sectionOf)]);
  return [table(['For', 'Parts'], index), ...sections].join('\n\n');
}
