/** The functions with which `pg` computes a SCRAM login. It publishes no types for them. */
declare module 'pg/lib/crypto/utils.js' {
  const functions: object;
  export default functions;
}
