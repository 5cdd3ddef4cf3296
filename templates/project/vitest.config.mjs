import { readFileSync } from 'node:fs';
import { dirname } from 'node:path/posix';

// As in a running topology, an imported table is its bytes.
const tablesAsBytes = {
  name: 'tables-as-bytes',
  enforce: 'pre',
  load: (id) =>
    /\.(csv|tsv|txt)$/.test(id)
      ? `export default Buffer.from('${readFileSync(id, 'base64')}', 'base64')`
      : undefined,
};

// As in a running topology, RxJS's operators keep their state for each key. Freshet itself uses the originals.
const durableRxjs = {
  name: 'durable-rxjs',
  enforce: 'pre',
  async resolveId(id, importer) {
    if (!/^rxjs(\/operators)?$/.test(id)) return undefined;
    const durable = await this.resolve(`freshet/${id}`, importer);
    const engine = `${dirname((await this.resolve('freshet', importer)).id)}/`;
    return importer?.startsWith(engine) ? undefined : durable;
  },
};

export default { plugins: [tablesAsBytes, durableRxjs] };
