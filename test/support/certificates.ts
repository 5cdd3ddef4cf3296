import { generateKeyPairSync } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import forge from 'node-forge';

const DAY = 86_400_000;
let serial = 0;

interface Issued {
  subject: forge.pki.CertificateField[];
  key: string;
  cert: string;
}

function issue(name: string, extensions: object[], issuer?: Issued): Issued {
  const pem = generateKeyPairSync('rsa', {
    modulusLength: 2048,
    publicKeyEncoding: { type: 'spki', format: 'pem' },
    privateKeyEncoding: { type: 'pkcs8', format: 'pem' },
  });
  const subject = [{ name: 'commonName', value: name }];
  const signer = issuer ?? { subject, key: pem.privateKey };
  const certificate = forge.pki.createCertificate();
  certificate.publicKey = forge.pki.publicKeyFromPem(pem.publicKey);
  certificate.serialNumber = (0x1000 + ++serial).toString(16);
  certificate.validity.notBefore = new Date(Date.now() - DAY);
  certificate.validity.notAfter = new Date(Date.now() + DAY);
  certificate.setSubject(subject);
  certificate.setIssuer(signer.subject);
  certificate.setExtensions(extensions);
  certificate.sign(forge.pki.privateKeyFromPem(signer.key), forge.md.sha256.create());
  return { subject, key: pem.privateKey, cert: forge.pki.certificateToPem(certificate) };
}

/**
 * Writes a new CA, a server's certificate for `addresses` and a client's into `dir`. Returns `files` and `pem`,
 * each with `ca`, `serverCert`, `serverKey`, `cert` and `key`, and the `config` lines of a Mosquitto listener.
 */
export function makeCertificates(dir: string, addresses = ['127.0.0.1']) {
  const ca = issue('Test CA', [{ name: 'basicConstraints', cA: true }]);
  const altNames = addresses.map((ip) => ({ type: 7, ip }));
  const server = issue('broker', [{ name: 'subjectAltName', altNames }], ca);
  const client = issue('client', [{ name: 'basicConstraints', cA: false }], ca);
  const pem = {
    ca: ca.cert,
    serverCert: server.cert,
    serverKey: server.key,
    cert: client.cert,
    key: client.key,
  };
  const files = Object.fromEntries(Object.keys(pem).map((name) => [name, join(dir, `${name}.pem`)]));
  for (const [name, text] of Object.entries(pem)) writeFileSync(files[name]!, text);
  const config = [`cafile ${files.ca}`, `certfile ${files.serverCert}`, `keyfile ${files.serverKey}`];
  return { files, pem, config };
}
