export const code = (text) => `\`${text}\``;

export const sentence = (text) => text[0].toUpperCase() + text.slice(1).replace(/\.$/, '');

/** Outside code, a word in angle brackets would be taken for HTML. */
const escaped = (cell) =>
  cell.replace(/`[^`]*`|</g, (found) => (found === '<' ? '\\<' : found)).replaceAll('|', '\\|');

export function table(header, rows) {
  const line = (cells) => `| ${cells.map(escaped).join(' | ')} |`;
  return [header, header.map(() => '-'), ...rows].map(line).join('\n');
}
