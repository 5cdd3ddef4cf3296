// Recasts an XML document as JSON, so that the rules for plain JSON give its names, numbers and times.
import { Rejection } from 'freshet';
import {
  checkDepth,
  type JsonObject,
  MAX_DEPTH,
  numberedKeys,
  type parseParts,
  payloadText,
  readPlain,
  timeFrame,
  withChosenTime,
} from 'freshet/formats';

/** One node from fast-xml-parser: its content under its name, and its attributes under `:@`. */
type XmlNode = Record<string, unknown> & { ':@'?: Record<string, string> };

const TEXT = '#text';
const CDATA = '#cdata';
/** Goes before every name, since the parser refuses or alters those such as `constructor`. */
const GUARD = '@';

export async function loadXmlParser(): Promise<typeof parseParts> {
  const { XMLParser, XMLValidator } = await import('fast-xml-parser');
  const parser = new XMLParser({
    preserveOrder: true,
    ignoreAttributes: false,
    attributeNamePrefix: GUARD,
    transformTagName: (name) => (name.startsWith(GUARD) ? name : GUARD + name),
    cdataPropName: CDATA,
    ignoreDeclaration: true,
    ignorePiTags: true,
    parseTagValue: false,
    trimValues: false,
    processEntities: false,
    maxNestedTags: MAX_DEPTH,
  });

  return (payload, options) => {
    const text = payloadText(payload, options.encoding);
    if (text === '') return [];
    if (!text.startsWith('<')) throw new Rejection('payload is not XML');
    const verdict = XMLValidator.validate(text);
    if (verdict !== true) {
      throw new Rejection(`malformed XML in line ${verdict.err.line}: ${verdict.err.msg.slice(0, 200)}`);
    }
    let nodes: XmlNode[];
    try {
      nodes = parser.parse(text) as XmlNode[];
    } catch (error) {
      throw new Rejection(`XML was refused: ${(error as Error).message.slice(0, 200)}`);
    }
    const [root, ...others] = nodes.filter((node) => tagOf(node).startsWith(GUARD));
    if (!root || others.length > 0) throw new Rejection('malformed XML: it must have one root element');
    const content = contentOf(root, 1);
    const json = numberedKeys(typeof content === 'string' ? toObject([['value', content]]) : content);
    return withChosenTime(readPlain(json, timeFrame(options), options), options);
  };
}

const tagOf = (node: XmlNode): string => Object.keys(node).find((key) => key !== ':@') ?? '';

function contentOf(element: XmlNode, depth: number): JsonObject | string | null {
  checkDepth(depth);
  const members: [string, unknown][] = Object.entries(element[':@'] ?? {})
    .filter(([name]) => !/^.xmlns(:|$)/.test(name))
    .map(([name, value]) => [name.slice(GUARD.length), unescapeText(value)]);
  let text = '';
  for (const child of element[tagOf(element)] as XmlNode[]) {
    const tag = tagOf(child);
    if (tag === TEXT) text += unescapeText(child[TEXT] as string);
    else if (tag === CDATA) text += (child[CDATA] as { [TEXT]: string }[])[0]?.[TEXT] ?? '';
    else members.push([tag.slice(GUARD.length), contentOf(child, depth + 1)]);
  }
  text = text.trim();
  if (members.length === 0) return text === '' ? null : text;
  return toObject(text === '' ? members : [...members, ['value', text]]);
}

/** A name that occurs more than once gets an index, as in an array. */
function toObject(members: [string, unknown][]): JsonObject {
  const totals = new Map<string, number>();
  for (const [name] of members) totals.set(name, (totals.get(name) ?? 0) + 1);
  const seen = new Map<string, number>();
  return Object.fromEntries(
    members.map(([name, value], position) => {
      const index = seen.get(name) ?? 0;
      seen.set(name, index + 1);
      return [`${position}:${totals.get(name) === 1 ? name : `${name}.${index}`}`, value];
    }),
  );
}

const ESCAPES: Record<string, string> = { lt: '<', gt: '>', amp: '&', quot: '"', apos: "'" };

/** Reads XML's own escapes. An entity that the document declares stays as it is written. */
function unescapeText(text: string): string {
  return text.replace(/&(lt|gt|amp|quot|apos|#\d{1,7}|#x[\da-fA-F]{1,6});/g, (whole, name: string) => {
    const code = Number(name.replace('#', '0'));
    return ESCAPES[name] ?? (code > 0 && code <= 0x10ffff ? String.fromCodePoint(code) : whole);
  });
}
