subdir('bank')
subdir('projection')
subdir('saga')
subdir('wordcount')
