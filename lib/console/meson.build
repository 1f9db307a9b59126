# What `npm run build` has made of src/. It is committed, so that this build needs no Node.
console_files = files(
  'dist/console.css',
  'dist/console.js',
  'dist/favicon.svg',
  'dist/index.html',
  'dist/licences.txt',
  'dist/signin-font.woff2',
  'dist/signin.css',
  'dist/signin.js',
)
