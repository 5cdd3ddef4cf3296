// 'freshet/formats': the parsers and encodings that the shipped operators are built from.
export { isEncoding } from '../platform/text.js';
export { escapeXml } from './escape-xml.js';
export {
  distinctNames,
  type NamedBytes,
  safeStem,
  splitExtension,
  timeStamp,
  uniqueStem,
} from './file-names.js';
export {
  checkCount,
  checkDepth,
  checkLength,
  checkSize,
  MAX_CSV_LINES,
  MAX_DEPTH,
  MAX_PAYLOAD_BYTES,
  quote,
} from './limits.js';
export { memoized } from './on-demand.js';
export { type ParseOptions, parseParts, parsePayload, payloadText, withChosenTime } from './payload/index.js';
export { numberedKeys, type OrderedJson, parseJson } from './payload/json.js';
export { readPlain } from './payload/plain.js';
export { resultJson } from './result-json.js';
export { type Algorithm, blowfishCipher, type Cipher, forgeCipher, nativeCipher } from './sealed/ciphers.js';
export { newEnvelope } from './sealed/sealed.js';
export {
  DEFAULT_PART_BYTES,
  isPart,
  joinParts,
  PartJoiner,
  payloadKeyOf,
  readPart,
  splitPayload,
} from './split-payload.js';
export { TimeZone, unknownZone } from './time-zone.js';
export {
  DATE_ORDERS,
  type DateOrder,
  dateOrderOf,
  FIRST_ABSOLUTE_SECOND,
  isTimeKey,
  LAST_SECOND,
  requireTime,
  TIME_UNITS,
  timeFrame,
  type TimeFrame,
  type TimeOptions,
} from './time.js';
export { TopicPattern } from './topic-pattern.js';
export { TopicSelector } from './topic-selector.js';
export { isShared, matches, overlaps, sharePrefixOf, withoutSharePrefix } from './topics.js';
export { getOwn, isInexactId, type JsonObject, numberOrText, type PayloadReading, setOwn } from './values.js';
export * from './csv/index.js';
