const MAX_TEXT = 200;
const MAX_ENTRIES = 16;
const MAX_DEPTH = 3;

/** A small JSON value that shows what a tuple holds, whatever its size or shape. */
export function preview(value: unknown, depth = MAX_DEPTH): unknown {
  if (typeof value === 'string') return value.length > MAX_TEXT ? `${value.slice(0, MAX_TEXT)}…` : value;
  if (typeof value === 'number') return Number.isFinite(value) ? value : String(value);
  if (typeof value === 'boolean') return value;
  if (typeof value === 'bigint') return String(value);
  if (typeof value !== 'object' || value === null) return null;
  if (ArrayBuffer.isView(value)) return { bytes: value.byteLength };
  if (value instanceof Date) return value.toJSON();
  if (depth === 0) return '…';
  if (Array.isArray(value)) return value.slice(0, MAX_ENTRIES).map((item) => preview(item, depth - 1));
  const entries = Object.entries(value).filter(([, field]) => field !== undefined);
  return Object.fromEntries(
    entries
      .slice(0, MAX_ENTRIES)
      .map(([name, field]) => [name.slice(0, MAX_TEXT), preview(field, depth - 1)]),
  );
}
