# What `npm run build` has made of src/. It is committed, so that this build needs no Node.
console_files = files('dist/index.html')
