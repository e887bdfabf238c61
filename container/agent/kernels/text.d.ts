// The kernels' sources are compiled into the agent as text.
declare module "*.py" {
  const text: string;
  export default text;
}
declare module "*.cjs" {
  const text: string;
  export default text;
}
