import react from "@vitejs/plugin-react";

// A deployed preview has a host name of its own, which Vite would otherwise refuse.
export default { plugins: [react()], server: { allowedHosts: true } };
