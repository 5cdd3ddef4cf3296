// The operator reference, from the declarations of the parts that 'freshet/operators' exports.
import { z } from 'zod';
import { code, sentence, table } from './markdown.js';
import { read } from './pages.js';

/** The folders of operators/, in the page's order. */
const GROUPS = {
  mqtt: 'MQTT',
  industrial: 'Modbus and OPC UA',
  sources: 'Other sources',
  parse: 'Parsing',
  sparkplug: 'Sparkplug B',
  lorawan: 'LoRaWAN',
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

/** The most used part of a group comes first, and the rest in alphabetical order. */
const LEADING = ['senmlParse', 'tumblingWindow', 'threshold', 'blobUpload', 'toPostgres'];

async function exportedParts() {
  const parts = [];
  for (const [, path, folder] of read('operators/index.ts').matchAll(/from '\.\/((\w+)\/.+)'/g)) {
    const module = await import(/* @vite-ignore */ `../../dist/operators/${path}`);
    const { declaration } = module;
    if (!declaration) continue;
    if (!GROUPS[folder]) throw new Error(`add operators/${folder} to GROUPS`);
    parts.push({ ...declaration, folder, create: module[declaration.name] });
  }
  const rank = ({ name }) => (LEADING.includes(name) ? '' : name);
  return parts.sort((a, b) => (rank(a) < rank(b) ? -1 : 1));
}

const sourceOf = (value) =>
  Array.isArray(value) ? `[${value.map(sourceOf).join(', ')}]` : JSON.stringify(value).replaceAll('"', "'");
const literal = (value) => code(sourceOf(value));

function rangeOf({ minimum, exclusiveMinimum, maximum, exclusiveMaximum }) {
  const isLimit = (bound) => bound !== undefined && Math.abs(bound) !== Number.MAX_SAFE_INTEGER;
  const text = (bound) => bound.toLocaleString('en-US', { maximumFractionDigits: 20 });
  if (isLimit(minimum) && isLimit(maximum)) return `, ${text(minimum)} to ${text(maximum)}`;
  return Object.entries({ '≥': minimum, '>': exclusiveMinimum, '≤': maximum, '<': exclusiveMaximum })
    .filter(([, bound]) => isLimit(bound))
    .map(([sign, bound]) => ` ${sign} ${text(bound)}`)
    .join(' and');
}

function typeOf(schema) {
  if (schema.anyOf) return [...new Set(schema.anyOf.map(typeOf))].join(' or ');
  if (schema.enum || 'const' in schema) return (schema.enum ?? [schema.const]).map(literal).join(', ');
  if (schema.prefixItems) return `[${schema.prefixItems.map(typeOf).join(', ')}]`;
  if (schema.type === 'array') return `list of ${typeOf(schema.items)}`;
  if (schema.properties) {
    // The option's description lists the fields of a large object.
    const fields = Object.keys(schema.properties);
    return fields.length > 4 ? 'object' : code(`{ ${fields.join(', ')} }`);
  }
  if (schema.type === 'object') return `${typeOf(schema.additionalProperties)}, by name`;
  // JSON Schema has no word for a function or for bytes, so the option's description says which.
  return schema.type ? schema.type + rangeOf(schema) : 'as described';
}

function rowsOf({ options }) {
  const { properties, required = [] } = z.toJSONSchema(options, { io: 'input', unrepresentable: 'any' });
  const defaultOf = (name) => options.shape[name].safeParse(undefined).data;
  return Object.entries(properties).map(([name, schema]) => [
    code(name),
    typeOf(schema),
    required.includes(name) ? 'Required' : defaultOf(name) === undefined ? '' : literal(defaultOf(name)),
    sentence(schema.description),
  ]);
}

const link = ({ name }) => `[${code(name)}](#${name.toLowerCase()})`;

/** A part's options. Several that it shares with one earlier part are named, and not described again. */
function optionsOf(part, earlier) {
  const rows = rowsOf(part);
  if (rows.length === 0) return 'It has no options.';
  const sharedWith = (other) => {
    const described = rowsOf(other).map(String);
    return { other, shared: rows.filter((row) => described.includes(String(row))) };
  };
  const [{ other, shared } = { shared: [] }] = earlier
    .map(sharedWith)
    .filter(({ shared }) => shared.length > 1)
    .sort((a, b) => b.shared.length - a.shared.length);
  const own = rows.filter((row) => !shared.includes(row));
  const names = shared.map(([name]) => name).join(', ');
  return [
    own.length > 0 && table(['Option', 'Type', 'Default', 'Meaning'], own),
    other && `It ${own.length > 0 ? 'also ' : ''}takes these options of ${link(other)}: ${names}.`,
  ]
    .filter(Boolean)
    .join('\n\n');
}

function sectionOf(part, index, group) {
  const names = Object.keys(part.create().implementations ?? {});
  const choice = names.length > 1 ? ` Implementations: ${names.map(code).join(', ')}.` : '';
  return `### ${part.name}\n\n${part.summary}${choice}\n\n${optionsOf(part, group.slice(0, index))}`;
}

export async function operatorReference() {
  const parts = await exportedParts();
  const groups = Object.entries(GROUPS).map(([folder, title]) => ({
    title,
    members: parts.filter((part) => part.folder === folder),
  }));
  const index = groups.map(({ title, members }) => [title, members.map(link).join(', ')]);
  const sections = groups.flatMap(({ title, members }) => [`## ${title}`, ...members.map(sectionOf)]);
  return [table(['For', 'Parts'], index), ...sections].join('\n\n');
}
