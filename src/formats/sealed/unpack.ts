// Undoes `compress` and `zip`, by the extensions that they add to a name.
import { brotliDecompressSync, gunzipSync } from 'node:zlib';
import { unzipSync } from 'fflate';
import { distinctNames, type NamedBytes, safeName, splitExtension } from '../file-names.js';
import { CannotOpen } from './sealed.js';

export interface Unpacked {
  isArchive: boolean;
  /** Their names are distinct, and name no folder. */
  files: NamedBytes[];
}

const MAX_EXPANDED_BYTES = 256 * 2 ** 20;
const MAX_ENTRIES = 10_000;
const MAX_LAYERS = 4;
const DECODERS = new Map([
  ['.gz', gunzipSync],
  ['.br', brotliDecompressSync],
]);

const tooLarge = (maxBytes: number) => new CannotOpen(`it expands to over ${maxBytes} bytes`);

function decompress({ name, bytes }: NamedBytes, maxBytes: number): NamedBytes {
  for (let layer = 0; layer < MAX_LAYERS; layer++) {
    const [stem, extension] = splitExtension(name);
    const decode = DECODERS.get(extension);
    if (!decode) break;
    bytes = decode(bytes, { maxOutputLength: maxBytes });
    name = stem;
  }
  return { name, bytes };
}

function unzip(archive: Uint8Array, maxBytes: number): NamedBytes[] {
  let entries = 0;
  let total = 0;
  const files = unzipSync(archive, {
    // An entry is inflated into a buffer of the size that it declares, so a false size gains nothing.
    filter({ name, size, originalSize }) {
      total += Math.max(size, originalSize);
      if (total > maxBytes) throw tooLarge(maxBytes);
      if (++entries > MAX_ENTRIES) throw new CannotOpen(`it holds over ${MAX_ENTRIES} files`);
      return !name.endsWith('/');
    },
  });
  const distinct = distinctNames();
  return Object.entries(files).map(([name, bytes]) => ({ name: distinct(name), bytes }));
}

export function unpack(file: NamedBytes, maxBytes = MAX_EXPANDED_BYTES): Unpacked {
  try {
    const { name, bytes } = decompress(file, maxBytes);
    const isArchive = name.endsWith('.zip');
    return { isArchive, files: isArchive ? unzip(bytes, maxBytes) : [{ name: safeName(name), bytes }] };
  } catch (error) {
    if (error instanceof CannotOpen) throw error;
    const { code, message } = error as NodeJS.ErrnoException;
    if (code === 'ERR_BUFFER_TOO_LARGE') throw tooLarge(maxBytes);
    throw new CannotOpen(`its content is not what the name "${file.name}" says: ${message}`);
  }
}
