# pip builds from source without a word of warning, so name all that is missing before anything fails.
option(HEDDLE_CHECK_PACKAGES "Under pip, stop if Debian packages of the build are missing" ON)
if(HEDDLE_CHECK_PACKAGES AND NOT HEDDLE_PREBUILT)
  execute_process(COMMAND ${CMAKE_CURRENT_LIST_DIR}/../scripts/setup.sh --list
                  OUTPUT_VARIABLE missing OUTPUT_STRIP_TRAILING_WHITESPACE)
  string(REPLACE "\n" ";" missing "${missing}")
  list(REMOVE_ITEM missing cmake ninja-build python3) # pip brings these
  if(missing)
    list(JOIN missing " " missing)
    message(FATAL_ERROR "Building Heddle needs packages that are not installed. Run\n"
            "  sudo apt-get install ${missing}\n"
            "and try again. If you have them from elsewhere, give pip\n"
            "  --config-settings cmake.define.HEDDLE_CHECK_PACKAGES=OFF")
  endif()
endif()
